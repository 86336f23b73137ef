// What the blocks of each full leaf hashed to in an earlier pass. The Merkle tree needs a leaf's hash anyway, and that
// takes a fifth of the time of its blocks' hashes, since BLAKE3 is fast only on long inputs.
//
// A memo is records, and then a sorted directory with a number for each. A record is a tag from the leaf's hash, a check,
// and the blocks' hashes. The check covers the key and the leaf's whole hash, so a wrong or damaged record is only a miss.
import { readSync } from "node:fs";
import { lastAtOrBelow } from "../../sorted.js";
import { blake3 } from "../blake3.js";

/** In base64, of which each part is whole groups. */
const [TAG_CHARACTERS, CHECK_CHARACTERS, RECORD_CHARACTERS] = [8, 16, 8 + 16 + 256];
const RECORD_BYTES = (RECORD_CHARACTERS / 4) * 3;
const ENTRY_BYTES = Float64Array.BYTES_PER_ELEMENT;
/** That is 2 GiB of data, in a memo of 7 MiB. An entry of the directory is a tag times this, plus its record's number. */
const MOST_RECORDS = 1 << 15;

/** An earlier memo, in a form that can cross threads. */
export interface Memo {
  readonly fd: number;
  readonly directory: Float64Array;
}

/** The memo that passes use, and the one that they fill. */
export interface Memos {
  readonly earlier: Memo | null;
  readonly next: NextMemo;
}

/** Any file will do. */
export function readMemo(fd: number, size: number): Memo {
  const directory = new Float64Array(Math.min(MOST_RECORDS, Math.floor(size / (RECORD_BYTES + ENTRY_BYTES))));
  readSync(fd, directory, 0, directory.byteLength, directory.length * RECORD_BYTES);
  return { fd, directory };
}

/** One thread's use of a memo. */
export class MemoUse {
  readonly #key: string;
  readonly #record = Buffer.alloc(RECORD_BYTES);
  #used = "";

  constructor(
    key: Uint8Array,
    private readonly earlier: Memo | null,
  ) {
    this.#key = Buffer.from(key).toString("base64url");
  }

  /** The hashes of a leaf's blocks. All hashes are in base64. */
  hashesOf(leaf: string, compute: () => string): string {
    const tag = leaf.slice(0, TAG_CHARACTERS);
    const recordOf = (hashes: string): string =>
      tag + blake3(this.#key + leaf + hashes).slice(0, CHECK_CHARACTERS) + hashes;
    const found = this.#find(tag);
    const record = found && found === recordOf(hashesIn(found)) ? found : recordOf(compute());
    this.#used += record;
    return hashesIn(record);
  }

  /** Those of the leaves since the last call. */
  takeRecords(): Uint8Array {
    const records = new Uint8Array(Buffer.from(this.#used, "base64url"));
    this.#used = "";
    return records;
  }

  #find(tag: string): string | null {
    if (!this.earlier) return null;
    const { fd, directory } = this.earlier;
    this.#record.write(tag, "base64url");
    const first = this.#record.readUInt32LE() * MOST_RECORDS;
    const number = (directory[lastAtOrBelow(directory, first + MOST_RECORDS - 1)] as number) - first;
    if (!Number.isInteger(number) || number < 0 || number >= directory.length) return null;
    readSync(fd, this.#record, 0, RECORD_BYTES, number * RECORD_BYTES);
    return this.#record.toString("base64url");
  }
}

/** The memo that a pass leaves for the next. */
export class NextMemo {
  /** Only what is written to takes memory. */
  readonly #bytes = Buffer.allocUnsafeSlow(MOST_RECORDS * (RECORD_BYTES + ENTRY_BYTES));
  #leaves = 0;

  get leaves(): number {
    return this.#leaves;
  }

  add(records: Uint8Array): void {
    const kept = records.subarray(0, (MOST_RECORDS - this.#leaves) * RECORD_BYTES);
    this.#bytes.set(kept, this.#leaves * RECORD_BYTES);
    this.#leaves += kept.length / RECORD_BYTES;
  }

  encode(): Buffer {
    const directory = new Float64Array(this.#leaves);
    const bytes = this.#bytes.subarray(0, this.#leaves * (RECORD_BYTES + ENTRY_BYTES));
    for (let number = 0; number < directory.length; number++)
      directory[number] = bytes.readUInt32LE(number * RECORD_BYTES) * MOST_RECORDS + number;
    bytes.set(new Uint8Array(directory.sort().buffer), directory.length * RECORD_BYTES);
    return bytes;
  }
}

function hashesIn(record: string): string {
  return record.slice(TAG_CHARACTERS + CHECK_CHARACTERS);
}
