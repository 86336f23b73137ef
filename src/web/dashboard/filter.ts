import { digestDigitsOf } from "../references.js";

/** The fields that the filter looks at. */
export interface Searchable {
  /** What its row shows: names and badges. */
  readonly words: readonly string[];
  readonly digest: string;
  readonly imageRef: string;
  readonly labels: ReadonlyArray<readonly [string, string]>;
}

/** Any short word is somewhere in some hash, so a hash matches only from its start, and only by several digits. */
const HASH = /(?:sha256:)?[0-9a-f]{32,}/g;

/** Every word has to match. `key=value` means that very label, as in the CLI, and `key=` any value of it. */
export function matcherOf(filter: string): (item: Searchable) => boolean {
  const tests = (filter.match(/\S+/g) ?? []).map((word) => (word.includes("=") ? labelTest(word) : wordTest(word)));
  return (item) => tests.every((test) => test(item));
}

function labelTest(word: string): (item: Searchable) => boolean {
  return ({ labels }) => labels.some(([key, value]) => word === `${key}=${value}` || word === `${key}=`);
}

function wordTest(typed: string): (item: Searchable) => boolean {
  const word = typed.toLowerCase();
  const digits = digestDigitsOf(word);
  return ({ words, digest, imageRef, labels }) => {
    const text = [...words, digest, imageRef, ...labels.flat()].join(" ").toLowerCase();
    if (text.replace(HASH, " ").includes(word)) return true;
    return !!digits && (text.match(HASH) ?? []).some((hash) => hash.replace("sha256:", "").startsWith(digits));
  };
}
