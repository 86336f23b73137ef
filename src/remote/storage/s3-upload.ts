// Not the AWS SDK's `Upload`, which takes new memory for every part, and whose abort does not wait for its clean-up.
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  PutObjectCommand,
  type S3Client,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { BufferingStream } from "../../archive/output.js";

/** S3 takes 10,000. The rest is for data that grows when it is framed and compressed. */
const PLANNED_PARTS = 9_500;
const SMALLEST_PART_BYTES = 5 << 20;
const BUFFERED_BYTES = 15 << 20;
const CLEAN_UP_MS = 10_000;

interface Begun {
  readonly UploadId: string | undefined;
  readonly ChecksumAlgorithm: "CRC32" | undefined;
}

export function partSizeFor(dataBytes: number): number {
  return Math.max(SMALLEST_PART_BYTES, Math.ceil(dataBytes / PLANNED_PARTS));
}

/** A stream into one object, which appears when the stream finishes. It reuses a few buffers, each the size of a part. */
export class S3Upload extends BufferingStream {
  readonly #stop = new AbortController();
  readonly #options = { abortSignal: this.#stop.signal };
  readonly #parts: CompletedPart[] = [];
  /** Oldest first. Each gives its buffer back. */
  readonly #sending: Array<Promise<Buffer>> = [];
  #buffer: Buffer;
  #filled = 0;
  #count = 0;
  #begun: Promise<Begun> | undefined;

  constructor(
    private readonly client: S3Client,
    private readonly object: { Bucket: string; Key: string },
    dataBytes: number,
    private readonly explain: (error: unknown) => Error,
  ) {
    super();
    this.#buffer = Buffer.allocUnsafe(partSizeFor(dataBytes));
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error) => void): void {
    this.#take(chunk).then(
      () => done(),
      (error: unknown) => done(this.explain(error)),
    );
  }

  override _final(done: (error?: Error) => void): void {
    this.#finish().then(
      () => done(),
      (error: unknown) => done(this.explain(error)),
    );
  }

  /** Has the server drop the parts that it was sent. If it cannot be told, the failure that led here matters more. */
  async abandon(): Promise<void> {
    this.#stop.abort();
    await Promise.allSettled(this.#sending);
    const abortSignal = AbortSignal.timeout(CLEAN_UP_MS);
    await this.#begun
      ?.then(({ UploadId }) =>
        this.client.send(new AbortMultipartUploadCommand({ ...this.object, UploadId }), { abortSignal }),
      )
      .catch(() => {});
  }

  async #take(chunk: Buffer): Promise<void> {
    for (let at = 0; at < chunk.length;) {
      const { length } = this.#buffer;
      if (this.#filled === length) {
        this.#send();
        const hasRoom = (this.#sending.length + 1) * length <= BUFFERED_BYTES;
        this.#buffer = hasRoom ? Buffer.allocUnsafe(length) : await (this.#sending.shift() as Promise<Buffer>);
        this.#filled = 0;
      }
      const copied = chunk.copy(this.#buffer, this.#filled, at);
      at += copied;
      this.#filled += copied;
    }
  }

  #send(): void {
    const [buffer, Body, PartNumber] = [this.#buffer, this.#buffer.subarray(0, this.#filled), ++this.#count];
    const sending = (this.#begun ??= this.#begin()).then(async (upload) => {
      const part = new UploadPartCommand({ ...this.object, ...upload, PartNumber, Body });
      const { ETag, ChecksumCRC32 } = await this.client.send(part, this.#options);
      this.#parts[PartNumber - 1] = { PartNumber, ETag, ChecksumCRC32 };
      return buffer;
    });
    sending.catch((error: unknown) => this.destroy(this.explain(error)));
    this.#sending.push(sending);
  }

  async #begin(): Promise<Begun> {
    const withChecksums = (await this.client.config.requestChecksumCalculation()) === "WHEN_SUPPORTED";
    const ChecksumAlgorithm = withChecksums ? "CRC32" : undefined;
    const create = new CreateMultipartUploadCommand({ ...this.object, ChecksumAlgorithm });
    // Only its answer says which upload to drop, so it gets a moment more when the rest is stopped.
    const late = new AbortController();
    this.#stop.signal.addEventListener("abort", () => setTimeout(() => late.abort(), CLEAN_UP_MS).unref());
    return { UploadId: (await this.client.send(create, { abortSignal: late.signal })).UploadId, ChecksumAlgorithm };
  }

  async #finish(): Promise<void> {
    if (!this.#begun) {
      const Body = this.#buffer.subarray(0, this.#filled);
      await this.client.send(new PutObjectCommand({ ...this.object, Body }), this.#options);
      return;
    }
    this.#send();
    await Promise.all(this.#sending);
    const whole = { ...this.object, UploadId: (await this.#begun).UploadId, MultipartUpload: { Parts: this.#parts } };
    await this.client.send(new CompleteMultipartUploadCommand(whole), this.#options);
  }
}
