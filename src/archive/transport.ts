import { Blake3Hasher } from "../pipeline/blake3.js";
import { type Batch, bytesOf } from "../pipeline/batch.js";
import { type Member, slotsOf, storedSizeOf } from "./tar/format.js";

export const TRANSPORT = "msb-archive-member-blake3-v1";

export interface TransportJob {
  readonly kind: string;
  readonly member: Member;
  /** When reading a delta, a batch also holds runs of the base, which are no part of the member. */
  readonly streamedOnly: boolean;
}

/** The hash that an inventory records of a member as it is stored: its name, its sparse map and its bytes. */
export class TransportWorker {
  static readonly role = "transport";
  readonly #hasher = new Blake3Hasher();

  constructor(private readonly job: TransportJob) {
    const { kind, member } = job;
    const slots = slotsOf(member);
    const text = (value: string): Buffer => Buffer.concat([u64s([Buffer.byteLength(value)]), Buffer.from(value)]);
    const sizes = u64s([storedSizeOf(member), member.size, slots.length / 2]);
    this.#hasher.update(
      Buffer.concat([Buffer.from(`${TRANSPORT}\0`), text(kind), text(member.path), sizes, u64s(slots)]),
    );
  }

  update({ memory, runs }: Batch): void {
    for (const run of runs) if (!(this.job.streamedOnly && run.file)) this.#hasher.update(bytesOf(memory, run));
  }

  digest(content?: Buffer): string {
    if (content) this.#hasher.update(content);
    return `blake3:${this.#hasher.digest("hex")}`;
  }
}

export function transportDigestOf(kind: string, member: Member, content: Buffer): string {
  return new TransportWorker({ kind, member, streamedOnly: false }).digest(content);
}

function u64s(values: readonly number[] | Float64Array): Buffer {
  const bytes = Buffer.alloc(values.length * 8);
  values.forEach((value, index) => bytes.writeBigUInt64LE(BigInt(value), index * 8));
  return bytes;
}
