import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
} from "@aws-sdk/client-s3";
import type { ArchiveOutput } from "../../archive/types.js";
import { MsbsnapError } from "../../errors.js";
import { RemoteError } from "../errors.js";
import { S3Upload } from "./s3-upload.js";
import type { Store } from "./storage.js";

const CONNECT_MS = 10_000;
const SILENCE_MS = 60_000;

export class S3Store implements Store {
  readonly #client: S3Client;
  readonly #bucket: string;
  readonly #prefix: string;
  readonly #options: { abortSignal?: AbortSignal };

  constructor(
    readonly location: string,
    signal: AbortSignal | undefined,
  ) {
    const [bucket, ...folders] = location.slice("s3://".length).split("/");
    this.#bucket = bucket as string;
    this.#prefix = [...folders, ""].join("/");
    this.#options = { abortSignal: signal };
    this.#client = new S3Client({
      // Other servers than Amazon's seldom have a host name for each bucket.
      forcePathStyle: Boolean(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL),
      followRegionRedirects: true,
      // An archive carries its own hashes.
      responseChecksumValidation: "WHEN_REQUIRED",
      requestHandler: { connectionTimeout: CONNECT_MS, socketTimeout: SILENCE_MS },
    });
  }

  async read(key: string, limit: number): Promise<Buffer | null> {
    try {
      return await buffer(this.#chunks(key, limit));
    } catch (error) {
      // A bare 404 may come from a proxy, or from a server that is not S3.
      if ((error as Error).name === "NoSuchKey") return null;
      throw this.#failure(error);
    }
  }

  async write(key: string, content: string, replace: boolean): Promise<boolean> {
    const put = { ...this.#object(key), Body: content, ContentType: "application/json" };
    try {
      await this.#client.send(new PutObjectCommand({ ...put, IfNoneMatch: replace ? undefined : "*" }), this.#options);
      return true;
    } catch (error) {
      if (statusOf(error) === 412) return false;
      // Another write of this key was under way. Asking again tells how that ended.
      if ((error as Error).name === "ConditionalRequestConflict") return this.write(key, content, replace);
      throw this.#failure(error);
    }
  }

  async size(key: string): Promise<number | null> {
    try {
      return (await this.#client.send(new HeadObjectCommand(this.#object(key)), this.#options)).ContentLength as number;
    } catch (error) {
      if (statusOf(error) === 404) return null;
      throw this.#failure(error);
    }
  }

  async list(folder: string, start: string): Promise<string[]> {
    const { Bucket, Key } = this.#object(`${folder}/`);
    const { Contents = [] } = await this.#explained(
      this.#client.send(new ListObjectsV2Command({ Bucket, Prefix: Key + start }), this.#options),
    );
    return Contents.map((object) => (object.Key as string).slice(Key.length));
  }

  async remove(key: string): Promise<void> {
    await this.#explained(this.#client.send(new DeleteObjectCommand(this.#object(key)), this.#options));
  }

  async upload<Result>(
    key: string,
    dataBytes: number,
    save: (output: ArchiveOutput) => Promise<Result>,
  ): Promise<Result> {
    const upload = new S3Upload(this.#client, this.#object(key), dataBytes, (error) => this.#failure(error));
    try {
      return await save(upload);
    } catch (error) {
      await upload.abandon();
      throw error;
    }
  }

  async *download(key: string): AsyncGenerator<Uint8Array> {
    try {
      yield* this.#chunks(key, Infinity);
    } catch (error) {
      throw this.#failure(error);
    }
  }

  close(): void {
    this.#client.destroy();
  }

  /** When a connection breaks after giving some bytes, goes on from there. */
  async *#chunks(key: string, limit: number): AsyncGenerator<Uint8Array> {
    let offset = 0;
    let IfMatch: string | undefined;
    for (;;) {
      const start = offset;
      const get = new GetObjectCommand({ ...this.#object(key), IfMatch, Range: start ? `bytes=${start}-` : undefined });
      const { Body, ETag } = await this.#client.send(get, this.#options);
      IfMatch = ETag;
      try {
        for await (const chunk of withoutSilence(Body as Readable)) {
          yield chunk.subarray(0, limit - offset);
          if ((offset += chunk.length) >= limit) break;
        }
        return;
      } catch (error) {
        if (offset === start) throw error;
      }
    }
  }

  #object(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#bucket, Key: this.#prefix + key };
  }

  #explained<Value>(request: Promise<Value>): Promise<Value> {
    return request.catch((error: unknown) => Promise.reject(this.#failure(error)));
  }

  /** Keeps no `cause` and none of a server's words: a refusal can quote the request's key and session token. */
  #failure(error: unknown): Error {
    const { abortSignal } = this.#options;
    if (abortSignal?.aborted) return abortSignal.reason;
    if (error instanceof MsbsnapError) return error;
    const { name, message, code } = error as NodeJS.ErrnoException;
    const status = statusOf(error);
    const problem = status ? `the server answered ${status} (${name})` : message || code;
    return new RemoteError(`Cannot use ${this.location}: ${problem}`, hintFor(name, message, status));
  }
}

function hintFor(name: string, message: string, status: number | undefined): string {
  if (name === "CredentialsProviderError") return "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
  if (name === "NoSuchBucket") return "Check the bucket's name, or create it.";
  if (message === "Region is missing") return "Set AWS_REGION. Most other servers than Amazon's take us-east-1.";
  if (status === 403) return "Check your AWS credentials, and that they may list the bucket and use its objects.";
  return "Check the server, the network and AWS_ENDPOINT_URL, then try again.";
}

function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}

/** The client's own timeout ends with the headers. Time that the reader takes does not count. */
async function* withoutSilence(body: Readable): AsyncGenerator<Buffer> {
  const watch = (): NodeJS.Timeout =>
    setTimeout(() => body.destroy(new Error("the server stopped sending")), SILENCE_MS).unref();
  let timer = watch();
  try {
    for await (const chunk of body) {
      clearTimeout(timer);
      yield chunk;
      timer = watch();
    }
  } finally {
    clearTimeout(timer);
  }
}
