import { LEAF_SIZE, MERKLE } from "../disk/units.js";
import { blake3, blake3After } from "./blake3.js";

/** The hash, in base64, of the 2^level leaves from `first` on. */
export interface Subtree {
  readonly first: number;
  readonly level: number;
  readonly hash: string;
}

/** The hashes of one kind of tree. Its domain begins every input, so that no two kinds share a hash. */
class Hashes {
  readonly #leafPrefix: Buffer;
  readonly #parentInput: Buffer;
  readonly #zeros: string[] = [];

  constructor(private readonly domain: string) {
    this.#leafPrefix = this.#prefixFor("leaf");
    this.#parentInput = Buffer.concat([this.#prefixFor("parent"), Buffer.alloc(64)]);
  }

  leaf(memory: Uint8Array, at: number): string {
    return blake3After(this.#leafPrefix, memory, at, LEAF_SIZE);
  }

  parent(left: string, right: string): string {
    const input = this.#parentInput;
    input.write(left, input.length - 64, 32, "base64");
    input.write(right, input.length - 32, 32, "base64");
    return blake3(input);
  }

  zeros(level: number): string {
    return (this.#zeros[level] ??=
      level === 0
        ? blake3(Buffer.concat([this.#leafPrefix, Buffer.alloc(LEAF_SIZE)]))
        : this.parent(this.zeros(level - 1), this.zeros(level - 1)));
  }

  root(shape: Buffer, top: string): string {
    return blake3(Buffer.concat([this.#prefixFor("root"), shape, Buffer.from(top, "base64")]));
  }

  #prefixFor(tag: string): Buffer {
    return Buffer.from(`${this.domain}\0${tag}\0`);
  }
}

const hashesByDomain = new Map<string, Hashes>();

/** Folds subtrees, given in order, into as few as possible. */
export class MerkleFold {
  readonly subtrees: Subtree[] = [];
  readonly #hashes: Hashes;
  /** Backwards, so that the next is at the end. */
  readonly #known: Subtree[];
  #nextLeaf = 0;

  /** `known` ascends, and stands for leaves that will be skipped. */
  constructor(domain: string = MERKLE, known: readonly Subtree[] = []) {
    this.#known = known.toReversed();
    this.#hashes = hashesByDomain.get(domain) ?? new Hashes(domain);
    hashesByDomain.set(domain, this.#hashes);
  }

  /** Adds the leaf of this number, whose bytes begin at `at`, and gives its hash. Skipped leaves are left to a later fold. */
  addLeaf(leaf: number, memory: Uint8Array, at: number): string {
    const hash = this.#hashes.leaf(memory, at);
    this.#push({ first: leaf, level: 0, hash });
    return hash;
  }

  /** Leaves that are skipped, and not known, count as zeros. */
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
    const root = this.#hashes.root(shape, (this.subtrees[0] as Subtree).hash);
    return `blake3:${Buffer.from(root, "base64").toString("hex")}`;
  }

  #padTo(leaf: number): void {
    for (let first; (first = this.#nextLeaf) < leaf;) {
      const end = Math.min(leaf, this.#known.at(-1)?.first ?? leaf);
      let level = 0;
      for (let span = 2; first % span === 0 && first + span <= end; span *= 2) level++;
      this.#push(first === end ? (this.#known.pop() as Subtree) : { first, level, hash: this.#hashes.zeros(level) });
    }
  }

  #push(subtree: Subtree): void {
    this.#nextLeaf = subtree.first + (1 << subtree.level);
    let right = subtree;
    for (let left = this.subtrees.at(-1); left?.level === right.level; left = this.subtrees.at(-1)) {
      if ((left.first >>> left.level) & 1 || left.first + (1 << left.level) !== right.first) break;
      this.subtrees.pop();
      right = { first: left.first, level: left.level + 1, hash: this.#hashes.parent(left.hash, right.hash) };
    }
    this.subtrees.push(right);
  }
}
