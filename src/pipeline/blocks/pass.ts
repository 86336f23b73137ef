import type { Disk } from "../../disk/disk.js";
import type { Extent } from "../../disk/extents.js";
import type { OperationOptions } from "../../progress.js";
import type { Batch, Placed } from "../batch.js";
import { passOver } from "../pass.js";
import { SHALLOW } from "../stages.js";
import type { Hashes } from "./hash.js";
import type { Memos } from "./memo.js";

/** The blocks of one batch that are not all zeros, and a hash for each. */
export interface HashedBlocks<Data extends Extent = Extent> {
  readonly data: readonly Data[];
  readonly hashes: Hashes;
}

export interface HeldBlocks extends HashedBlocks<Placed> {
  /** Shared by all threads. It is lent until the promise that `take` returns settles. */
  readonly memory: Uint8Array;
}

/** `take` is called in the disk's order. */
export type BlockPass = {
  readonly phase: string;
  readonly key: Uint8Array;
  readonly memos?: Memos;
  /** False where nobody needs the root, which is then empty. */
  readonly hash?: boolean;
} & (
  | { readonly withBytes: false; readonly take: (blocks: HashedBlocks) => unknown }
  | { readonly withBytes: true; readonly take: (blocks: HeldBlocks) => unknown }
);

/** Hashes each block of a disk on all threads, and gives the disk's Merkle root from the same read. */
export async function hashBlocks(disk: Disk, pass: BlockPass, options: OperationOptions): Promise<string> {
  const { phase, key, withBytes, memos, hash = true } = pass;
  const take = (data: readonly Extent[], hashes: Hashes, batch: Partial<Batch>): unknown =>
    pass.take({ data, hashes, memory: withBytes ? batch.memory : null } as HeldBlocks);
  const depth = withBytes ? SHALLOW : undefined;
  const { root } = await passOver(disk, { phase, hash, blocks: { key, withBytes, memos, take }, depth }, options);
  return root ?? "";
}
