// The one spelling of a descriptor, from which its identity comes.
import { hexOf, sha256Of } from "./digest.js";
import type { Labels, Descriptor } from "./descriptor.js";

/** The identity of a descriptor that msb 0.7 has not given an id of its own. */
export function identityOf(text: string): Pick<Descriptor, "text" | "digest" | "id"> {
  const digest = sha256Of(text);
  return { text, digest, id: `snap_${hexOf(digest).slice(0, 32)}` };
}

/** In the order of UTF-8 bytes, which is not the order of JavaScript's strings. */
export function sortedBy<Item>(items: readonly Item[], key: (item: Item) => string): Item[] {
  return items.toSorted((a, b) => Buffer.compare(Buffer.from(key(a)), Buffer.from(key(b))));
}

export function sortedByKey<Entry extends readonly [string, unknown]>(entries: readonly Entry[]): Entry[] {
  return sortedBy(entries, ([key]) => key);
}

/** Joins keys and JSON texts into an object. A real object would move integer-like keys to the front. */
export function objectText(entries: ReadonlyArray<readonly [string, string]>): string {
  return `{${entries.map(([key, text]) => `${JSON.stringify(key)}:${text}`).join(",")}}`;
}

export function labelsText(labels: Labels): string {
  return objectText(sortedByKey(labels).map(([key, value]) => [key, JSON.stringify(value)]));
}
