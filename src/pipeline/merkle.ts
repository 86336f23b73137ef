import { LEAF_SIZE, MERKLE } from "../disk/units.js";
import { blake3, blake3After } from "./blake3.js";

/** The hash, in base64, of the 2^level leaves from `first` on. */
export interface Subtree {
  readonly first: number;
  readonly level: number;
  readonly hash: string;
}

const prefixFor = (tag: string): Buffer => Buffer.from(`${MERKLE}\0${tag}\0`);
const LEAF_PREFIX = prefixFor("leaf");
const parentInput = Buffer.concat([prefixFor("parent"), Buffer.alloc(64)]);
const zeroHashes: string[] = [];

export function hashLeaf(memory: Uint8Array, at: number): string {
  return blake3After(LEAF_PREFIX, memory, at, LEAF_SIZE);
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
    const top = Buffer.from((this.subtrees[0] as Subtree).hash, "base64");
    return `blake3:${Buffer.from(blake3(Buffer.concat([prefixFor("root"), shape, top])), "base64").toString("hex")}`;
  }

  #padTo(leaf: number): void {
    while (this.nextLeaf < leaf) {
      let level = 0;
      for (let span = 2; this.nextLeaf % span === 0 && this.nextLeaf + span <= leaf; span *= 2) level++;
      this.#push({ first: this.nextLeaf, level, hash: zeroHash(level) });
    }
  }

  #push(subtree: Subtree): void {
    this.nextLeaf = subtree.first + (1 << subtree.level);
    let right = subtree;
    for (let left = this.subtrees.at(-1); left?.level === right.level; left = this.subtrees.at(-1)) {
      if ((left.first >>> left.level) & 1) break;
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
  parentInput.write(left, parentInput.length - 64, 32, "base64");
  parentInput.write(right, parentInput.length - 32, 32, "base64");
  return blake3(parentInput);
}
