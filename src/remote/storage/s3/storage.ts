import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { collected, rangeOf, resuming, withBackoff, withoutSilence } from "../network.js";
import { type Content, joined, type Storage, type StoredObject } from "../storage.js";
import { newClient } from "./client.js";
import { explained, isPassing, regionIn, statusOf } from "./failures.js";

export class S3Storage implements Storage {
  readonly kind = "s3";
  readonly #configured: S3Client = newClient();
  /** Replaced once, if the bucket turns out to be in another region. */
  #client = this.#configured;
  readonly #bucket: string;
  readonly #prefix: string;
  readonly #options: { abortSignal?: AbortSignal };
  #takesConditions = true;

  constructor(
    readonly location: string,
    private readonly signal: AbortSignal | undefined,
  ) {
    const [bucket, ...folders] = location.slice("s3://".length).split("/");
    this.#bucket = bucket as string;
    this.#prefix = [...folders, ""].join("/");
    this.#options = { abortSignal: signal };
  }

  get(key: string, limit: number): Promise<Buffer | null> {
    return this.#read(key, 0, limit, Infinity);
  }

  getRange(key: string, offset: number, length: number, into?: Buffer): Promise<Buffer | null> {
    return this.#read(key, offset, offset + length, offset + length, into);
  }

  async *stream(key: string): AsyncGenerator<Uint8Array> {
    try {
      yield* this.#chunks(key, 0, Infinity, Infinity);
    } catch (error) {
      this.#fail(error);
    }
  }

  async stat(key: string): Promise<StoredObject | null> {
    try {
      const head = await this.#retrying(() =>
        this.#client.send(new HeadObjectCommand(this.#object(key)), this.#options),
      );
      return { key, size: head.ContentLength as number, modifiedMs: head.LastModified?.getTime() ?? null };
    } catch (error) {
      return statusOf(error) === 404 ? null : this.#fail(error);
    }
  }

  async *list(prefix: string): AsyncGenerator<StoredObject> {
    const { Bucket, Key: Prefix } = this.#object(prefix);
    let ContinuationToken: string | undefined;
    do {
      const request = { Bucket, Prefix, ContinuationToken };
      const page = await this.#retrying(() =>
        this.#client.send(new ListObjectsV2Command(request), this.#options),
      ).catch(this.#fail);
      for (const { Key = "", Size = 0, LastModified } of page.Contents ?? []) {
        // Consoles make an empty object for a folder.
        if (Key.endsWith("/")) continue;
        yield { key: Key.slice(this.#prefix.length), size: Size, modifiedMs: LastModified?.getTime() ?? null };
      }
      ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
      // What a listing leaves out could be taken for garbage.
      if (page.IsTruncated !== false && !(ContinuationToken && ContinuationToken !== request.ContinuationToken))
        this.#fail(new Error("the server gave only part of a listing"));
    } while (ContinuationToken);
  }

  async put(key: string, content: Content): Promise<void> {
    const body = joined(content);
    await this.#retrying(() => this.#put(key, body, undefined)).catch(this.#fail);
  }

  /** It looks first, since Google's server ignores the condition and Backblaze's does not have it. */
  async putIfAbsent(key: string, content: Content): Promise<boolean> {
    if (await this.stat(key)) return false;
    const body = joined(content);
    const condition = this.#takesConditions ? "*" : undefined;
    let attempts = 0;
    try {
      await this.#retrying(() => (attempts++, this.#put(key, body, condition)));
      return true;
    } catch (error) {
      // What is there may be from an attempt whose answer was lost.
      if (statusOf(error) === 412) return attempts > 1 && !!(await this.get(key, body.length + 1))?.equals(body);
      if (statusOf(error) !== 501 || !condition) this.#fail(error);
      this.#takesConditions = false;
      return this.putIfAbsent(key, body);
    }
  }

  async delete(key: string): Promise<void> {
    await this.#retrying(() => this.#client.send(new DeleteObjectCommand(this.#object(key)), this.#options)).catch(
      (error: unknown) => isAbsent(error) || this.#fail(error),
    );
  }

  /** A prefix needs no making, and a missing bucket fails every read. */
  async checkExists(): Promise<void> {}

  async close(): Promise<void> {
    this.#configured.destroy();
    this.#client.destroy();
  }

  #put(key: string, Body: Buffer, IfNoneMatch: string | undefined): Promise<unknown> {
    const ContentMD5 = createHash("md5").update(Body).digest("base64");
    const request = { ...this.#object(key), Body, ContentMD5, IfNoneMatch };
    return this.#client.send(new PutObjectCommand(request), this.#options);
  }

  #read(key: string, start: number, end: number, askedEnd: number, into?: Buffer): Promise<Buffer | null> {
    return collected(this.#chunks(key, start, end, askedEnd), into).catch((error: unknown) =>
      isAbsent(error) ? null : this.#fail(error),
    );
  }

  #chunks(key: string, start: number, end: number, askedEnd: number): AsyncGenerator<Buffer> {
    let IfMatch: string | undefined;
    const request = async (offset: number): Promise<AsyncGenerator<Buffer, void, void> | null> => {
      const get = new GetObjectCommand({ ...this.#object(key), IfMatch, Range: rangeOf(offset, askedEnd) });
      const answer = await this.#client
        .send(get, this.#options)
        .catch((error: unknown) => (statusOf(error) === 416 ? null : Promise.reject(error)));
      if (!answer) return null;
      IfMatch = answer.ETag;
      const body = answer.Body as Readable;
      if (offset === 0 || answer.ContentRange?.startsWith(`bytes ${offset}-`)) return withoutSilence(body);
      body.destroy();
      throw new Error("the server does not send parts of an object");
    };
    return resuming(start, end, request, this.#retrying);
  }

  #object(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#bucket, Key: this.#prefix + key };
  }

  readonly #retrying = <Result>(attempt: () => Promise<Result>): Promise<Result> =>
    withBackoff(() => this.#inItsRegion(attempt), isPassing, this.signal);

  /** The SDK's `followRegionRedirects` forgets what it learns, so it sends every request and its body twice. */
  async #inItsRegion<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const used = this.#client;
    try {
      return await attempt();
    } catch (error) {
      const region = used === this.#configured && regionIn(error);
      if (!region || region === (await used.config.region())) throw error;
      if (this.#client === used) this.#client = newClient(region);
      return attempt();
    }
  }

  readonly #fail = (error: unknown): never => {
    this.signal?.throwIfAborted();
    throw explained(error, this.location);
  };
}

/** A bare 404 may come from a proxy, or from a server that is not S3. */
function isAbsent(error: unknown): boolean {
  return (error as Error).name === "NoSuchKey";
}
