// The parts that stored JSON is made of.
import * as v from "valibot";
import { LEAF_SIZE } from "../disk/units.js";
import { sortedBy, sortedByKey } from "./canonical.js";
import { type Integrity, MERKLE, merkleIntegrity } from "./descriptor.js";
import { SNAPSHOT_ID } from "./file-names.js";

export const Sha256 = v.pipe(v.string(), v.regex(/^sha256:[0-9a-f]{64}$/, "expected sha256: and 64 hex digits"));
export const Blake3 = v.pipe(v.string(), v.regex(/^blake3:[0-9a-f]{64}$/, "expected blake3: and 64 hex digits"));
export const SnapshotId = v.pipe(v.string(), v.regex(SNAPSHOT_ID, "expected snap_ and 32 hex digits"));
export const LayerId = v.pipe(v.string(), v.regex(/^layer_[0-9a-f]{32}$/, "expected layer_ and 32 hex digits"));
export const Size = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
export const Text = v.pipe(v.string(), v.check(isWellFormed, "expected valid Unicode"));
export const Word = v.pipe(Text, v.nonEmpty("expected text that is not empty"));
export const Format = v.picklist(["raw", "qcow2"]);
export const JsonObject = v.custom<Record<string, unknown>>(
  (value) => typeof value === "object" && value !== null && !Array.isArray(value),
  "expected an object",
);

// Not v.record(), which drops the legal keys `__proto__` and `constructor`.
export const LabelsSchema = v.pipe(
  JsonObject,
  v.transform((labels) => Object.entries(labels)),
  v.array(v.tuple([Text, Text])),
  v.transform((labels) => sortedByKey(labels)),
);

export const IntegritySchema = v.nullable(
  v.pipe(
    v.variant("algorithm", [
      v.strictObject({
        algorithm: v.literal(MERKLE),
        root: Blake3,
        logical_size: Size,
        leaf_size: v.literal(LEAF_SIZE),
      }),
      v.strictObject({ algorithm: v.picklist(["sha256", "msb-sparse-sha256-v1"]), digest: Sha256 }),
    ]),
    v.transform((stored): Integrity => ("root" in stored ? merkleIntegrity(stored.root, stored.logical_size) : stored)),
  ),
);

export function isWellFormed(text: string): boolean {
  return !/\p{Surrogate}/u.test(text);
}

export function checkRequires(requires: readonly string[], extensions: object): void {
  const inOrder = sortedBy([...new Set(requires)], (key) => key);
  if (requires.some((key, index) => key !== inOrder[index] || !Object.hasOwn(extensions, key))) {
    throw new SyntaxError('"requires" must list keys of "extensions", sorted and once each');
  }
}
