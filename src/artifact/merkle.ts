import { Blake3Hasher } from "./blake3.js";
import { LEAF_SIZE, MERKLE } from "./manifest.js";

/** The hash, in hex, of the 2^level leaves from `first` on. */
export interface Subtree {
  readonly first: number;
  readonly level: number;
  readonly hash: string;
}

const prefixFor = (tag: string): Buffer => Buffer.from(`${MERKLE}\0${tag}\0`);
const LEAF_PREFIX = prefixFor("leaf");
const hasher = new Blake3Hasher();
const displaced = Buffer.alloc(LEAF_PREFIX.length);
const parentInput = Buffer.concat([prefixFor("parent"), Buffer.alloc(64)]);
const zeroHashes: string[] = [];

/**
 * Hashes the leaf at `at`. BLAKE3 keeps its widest SIMD path only for one contiguous input,
 * so the prefix borrows the bytes before the leaf for a moment.
 */
export function hashLeaf(buffer: Buffer, at: number): string {
  const input = buffer.subarray(at - LEAF_PREFIX.length, at + LEAF_SIZE);
  input.copy(displaced);
  input.set(LEAF_PREFIX);
  const hash = blake3(input);
  input.set(displaced);
  return hash;
}

/** Folds subtrees, given in order, into as few as possible. Leaves that are skipped count as zeros. */
export class MerkleFold {
  readonly subtrees: Subtree[] = [];

  constructor(private nextLeaf: number = 0) {}

  add(subtree: Subtree): void {
    this.#padTo(subtree.first);
    this.#push(subtree);
  }

  /** Ends a fold that began at leaf 0. */
  root(fileSize: number): string {
    let height = 0;
    while (2 ** height * LEAF_SIZE < fileSize) height++;
    this.#padTo(2 ** height);
    const shape = Buffer.alloc(16);
    shape.writeBigUInt64LE(BigInt(fileSize));
    shape.writeUInt32LE(LEAF_SIZE, 8);
    shape.writeUInt32LE(height, 12);
    return `blake3:${blake3(Buffer.concat([prefixFor("root"), shape, Buffer.from((this.subtrees[0] as Subtree).hash, "hex")]))}`;
  }

  #padTo(leaf: number): void {
    while (this.nextLeaf < leaf) {
      let level = 0;
      for (let span = 2; this.nextLeaf % span === 0 && this.nextLeaf + span <= leaf; span *= 2) level++;
      this.#push({ first: this.nextLeaf, level, hash: zeroHash(level) });
    }
  }

  #push(subtree: Subtree): void {
    this.nextLeaf = subtree.first + 2 ** subtree.level;
    let right = subtree;
    for (let left = this.subtrees.at(-1); left?.level === right.level; left = this.subtrees.at(-1)) {
      if (left.first % 2 ** (left.level + 1) !== 0) break;
      this.subtrees.pop();
      right = { first: left.first, level: left.level + 1, hash: hashParent(left.hash, right.hash) };
    }
    this.subtrees.push(right);
  }
}

function zeroHash(level: number): string {
  return (zeroHashes[level] ??=
    level === 0
      ? blake3(Buffer.concat([LEAF_PREFIX, Buffer.alloc(LEAF_SIZE)]))
      : hashParent(zeroHash(level - 1), zeroHash(level - 1)));
}

function hashParent(left: string, right: string): string {
  parentInput.write(left + right, parentInput.length - 64, "hex");
  return blake3(parentInput);
}

function blake3(input: Buffer): string {
  hasher.reset();
  return hasher.update(input).digest("hex");
}
