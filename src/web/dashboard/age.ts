const UNITS = [
  ["y", 365 * 86_400_000],
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

/** Whole units, rounded down. A time in the future tells of a wrong clock, so it is not hidden. */
export function ageText(elapsedMs: number): string {
  const unit = UNITS.find(([, length]) => Math.abs(elapsedMs) >= length);
  if (!unit) return "just now";
  const amount = `${Math.floor(Math.abs(elapsedMs) / unit[1])}${unit[0]}`;
  return elapsedMs < 0 ? `in ${amount}` : `${amount} ago`;
}
