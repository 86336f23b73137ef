import * as v from "valibot";
import { parsing } from "../artifact/parse.js";
import { Blake3, Sha256 } from "../artifact/schemas.js";
import { parseVersioned } from "../json.js";
import { DELTA_HEADER_PATH } from "./layout.js";

export const DELTA_VERSION = 1;
export const DELTA_REQUIREMENT = "msbsnap-delta-v1";

/** The first member of a delta archive. Each disk after it holds the blocks that differ from the base's. */
export interface DeltaHeader {
  readonly version: typeof DELTA_VERSION;
  readonly base: string;
  /** The digest that the base had before it was converted, under which the receiver may know it. */
  readonly base_origin?: string;
  /** The Merkle root of each rebuilt disk, by its snapshot's digest. A descriptor need not record one. */
  readonly roots: Readonly<Record<string, string>>;
}

const HeaderSchema = v.strictObject({
  version: v.literal(DELTA_VERSION),
  base: Sha256,
  base_origin: v.optional(Sha256),
  roots: v.record(Sha256, Blake3),
});

export function parseDeltaHeader(bytes: Buffer): DeltaHeader {
  const parse = (): DeltaHeader => parseVersioned(HeaderSchema, bytes, DELTA_VERSION, "The archive is a delta that");
  return parsing(`The archive's ${DELTA_HEADER_PATH}`, parse);
}
