// What this machine knows of a snapshot beyond its descriptor. It never travels, and msb ignores it.
import * as v from "valibot";
import { SnapshotIntegrityError } from "../errors.js";
import { orRefuse, parseVersioned } from "../json.js";
import { type Integrity, type LargeFile, MERKLE } from "./descriptor.js";
import { Blake3, Sha256 } from "./schemas.js";
import { Timestamp } from "./timestamp.js";

/** The identity that a snapshot had before it was converted. Other snapshots may still name it that way. */
export interface Origin {
  readonly digest: string;
  readonly id: string;
  readonly parent: string | null;
  /** The 0.7 layer that its disk is the flattened form of. */
  readonly layer: string | null;
}

export interface Facts {
  readonly origin: Origin | null;
  /** When it was last made, loaded or pulled here. */
  readonly arrivedAt: string | null;
  readonly pinned: boolean;
  /** The Merkle root that each layer file had when it was written, where the descriptor records no hash. */
  readonly roots: Readonly<Record<string, string>>;
}

export const NO_FACTS: Facts = { origin: null, arrivedAt: null, pinned: false, roots: {} };

const VERSION = 1;
const OriginSchema = v.object({
  digest: Sha256,
  id: v.string(),
  parent: v.nullable(v.string()),
  layer: v.nullable(v.string()),
});
const FactsSchema = v.object({
  digest: v.nullable(Sha256),
  origin: v.nullable(OriginSchema),
  arrived_at: v.nullable(Timestamp),
  pinned: v.boolean(),
  roots: v.record(v.string(), Blake3),
});

/** `digest` is that of the descriptor which the facts were learnt beside. */
export function factsText(digest: string | null, { origin, arrivedAt, pinned, roots }: Facts): string {
  return JSON.stringify({ version: VERSION, digest, origin, arrived_at: arrivedAt, pinned, roots });
}

export function parseFacts(bytes: Uint8Array, where: string): { digest: string | null; facts: Facts } {
  const { digest, arrived_at: arrivedAt, ...rest } = parseOurs(FactsSchema, bytes, where);
  return { digest, facts: { ...rest, arrivedAt } };
}

/** The origin file, which held the only fact that 0.1 kept. */
export function parseOrigin(bytes: Uint8Array, where: string): Origin {
  return parseOurs(OriginSchema, bytes, where);
}

/** What a file must hash to: the descriptor's word, or else the root that was kept beside it. */
export function knownHash({ facts }: { readonly facts: Facts }, layer: LargeFile): Integrity | null {
  const root = Object.hasOwn(facts.roots, layer.file) && facts.roots[layer.file];
  return layer.integrity ?? (root ? { algorithm: MERKLE, digest: root } : null);
}

function parseOurs<Schema extends v.GenericSchema>(
  schema: Schema,
  bytes: Uint8Array,
  where: string,
): v.InferOutput<Schema> {
  return orRefuse(
    () => parseVersioned(schema, bytes, VERSION, where),
    (reason) =>
      new SnapshotIntegrityError(
        `${where} is not valid: ${reason}`,
        "The snapshot itself may be whole. Move that one file away, verify the snapshot, and pin it again if need be.",
      ),
  );
}
