import type { Descriptor } from "../descriptor.js";

/** Parses a small file beside a descriptor. Null if there is none. */
export type ReadSideFile = <Value>(file: string, parse: (bytes: Buffer) => Value) => Value | null;

/** How one generation spells a snapshot. */
export interface DescriptorFormat {
  /** Null if `value` is not of this generation. `source` gives the JSON text that it came from. */
  parse(value: { readonly schema: unknown }, source: () => string): Descriptor | null;
  /** Adds what this generation keeps outside the descriptor. */
  readSideFiles?(descriptor: Descriptor, read: ReadSideFile): Descriptor;
  writeSideFiles?(descriptor: Descriptor): Array<[file: string, text: string]>;
  /** The names of its files that a user might pick too. */
  readonly plainNames: readonly string[];
}
