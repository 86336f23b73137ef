import { distance } from "fastest-levenshtein";

const MOST_SUGGESTED = 3;

/** `Did you mean …?` for the names that a few slips of the finger would explain, or null. */
export function didYouMean(typed: string, names: Iterable<string>): string | null {
  const allowed = Math.min(3, Math.max(1, Math.floor(typed.length / 2)));
  const near = [...new Set(names)]
    .map((name) => ({ name, slips: distance(typed.toLowerCase(), name.toLowerCase()) }))
    .filter(({ slips }) => slips <= allowed);
  const fewest = near.reduce((least, { slips }) => Math.min(least, slips), allowed);
  const best = near.flatMap(({ name, slips }) => (slips === fewest ? JSON.stringify(name) : []));
  return best.length > 0 ? `Did you mean ${best.slice(0, MOST_SUGGESTED).join(" or ")}?` : null;
}
