import * as v from "valibot";
import { parsing } from "../../artifact/parse.js";
import { Blake3, Sha256 } from "../../artifact/schemas.js";
import { parseVersioned } from "../../json.js";
import { DELTA_HEADER_PATH } from "../layout.js";

export const DELTA_VERSION = 2;
export const DELTA_REQUIREMENT = "msbsnap-delta-v2";
export const OLDER_DELTA_REQUIREMENT = "msbsnap-delta-v1";

/** The first member of a delta archive. Each large file after it holds only the blocks that the base lacks. */
export interface DeltaHeader {
  /** In version 1 a file lies over the base. In version 2 it has a list of what it copies from anywhere in the base. */
  readonly version: 1 | typeof DELTA_VERSION;
  readonly base: string;
  /** The digest that the base had before it was converted, under which the receiver may know it. */
  readonly base_origin?: string;
  /** The Merkle root of each rebuilt file, by `deltaIdOf` its member. A descriptor need not record one. */
  readonly roots: Readonly<Record<string, string>>;
}

const HeaderSchema = v.strictObject({
  version: v.picklist([1, DELTA_VERSION]),
  base: Sha256,
  base_origin: v.optional(Sha256),
  roots: v.record(Sha256, Blake3),
});

export function parseDeltaHeader(bytes: Buffer): DeltaHeader {
  const parse = (): DeltaHeader => parseVersioned(HeaderSchema, bytes, DELTA_VERSION, "The archive is a delta that");
  return parsing(`The archive's ${DELTA_HEADER_PATH}`, parse);
}
