// The calls of the OCI distribution specification.
import type { Readable } from "node:stream";
import * as v from "valibot";
import { isPassingStatus, rangeOf, resuming, withBackoff } from "../network.js";
import { ANY_MANIFEST, MANIFEST_TYPE } from "./artifact.js";
import type { RegistryClient } from "./client.js";
import { parsed } from "./credentials.js";
import { bodyOf, Refusal, type Request } from "./transport.js";

const TagList = v.object({ tags: v.nullish(v.array(v.pipe(v.string(), v.regex(/^\w[\w.-]*$/))), []) });

export class Repository {
  constructor(
    private readonly client: RegistryClient,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Rejects with a Refusal of 404 if it is absent. `askedEnd` is what the registry is told. */
  blob(digest: string, start: number, end: number, askedEnd: number = end): AsyncGenerator<Buffer> {
    const request = async (offset: number): Promise<Readable | null> => {
      const range = rangeOf(offset, askedEnd);
      const answer = await this.client.send(
        `blobs/${digest}`,
        { method: "GET", headers: range ? { range } : {} },
        [416],
      );
      const isThere = offset === 0 || answer.headers["content-range"]?.startsWith(`bytes ${offset}-`);
      if (answer.statusCode !== 416 && isThere) return answer;
      answer.destroy();
      if (answer.statusCode === 416) return null;
      throw new Error("the registry does not send parts of a blob");
    };
    return resuming(start, end, request, this.#retrying);
  }

  async blobSize(digest: string): Promise<number | null> {
    const head = await this.#retrying(() => this.client.send(`blobs/${digest}`, { method: "HEAD" }, [404]));
    return head.resume().statusCode === 404 ? null : Number(head.headers["content-length"]);
  }

  /** An upload that failed cannot be used again, so each attempt begins one. */
  putBlob(digest: string, body: Buffer): Promise<void> {
    return this.#retrying(async () => {
      const { location } = (await this.client.send("blobs/uploads/", { method: "POST" })).resume().headers;
      if (!location) throw new Error("the registry gave no address to upload to");
      const address = `${location}${location.includes("?") ? "&" : "?"}digest=${encodeURIComponent(digest)}`;
      const headers = { "content-type": "application/octet-stream" };
      (await this.client.send(address, { method: "PUT", headers, body })).resume();
    });
  }

  async manifest(tag: string): Promise<Buffer | null> {
    return (
      (await this.#document(`manifests/${tag}`, { method: "GET", headers: { accept: ANY_MANIFEST } }))?.body ?? null
    );
  }

  async putManifest(tag: string, body: Buffer): Promise<void> {
    const request = { method: "PUT", headers: { "content-type": MANIFEST_TYPE }, body } as const;
    (await this.#retrying(() => this.client.send(`manifests/${tag}`, request))).resume();
  }

  async deleteManifest(digest: string): Promise<void> {
    await this.#document(`manifests/${digest}`, { method: "DELETE" });
  }

  /** Null if there is no such repository. */
  async tags(): Promise<string[] | null> {
    const tags = new Set<string>();
    for (let address: string | undefined = "tags/list"; address;) {
      const page = await this.#document(address, { method: "GET" });
      if (!page && tags.size === 0) return null;
      const listed = page && parsed(TagList, String(page.body));
      const before = tags.size;
      for (const tag of listed?.tags ?? []) tags.add(tag);
      address = /<([^<>]+)>\s*;\s*rel="?next/.exec(page?.link ?? "")?.[1];
      if (!listed || (address && tags.size === before)) throw new Error("the registry gave a broken list of tags");
    }
    return [...tags];
  }

  #document(address: string, request: Request): Promise<{ body: Buffer; link: string } | null> {
    const attempt = async (): Promise<{ body: Buffer; link: string }> => {
      const answer = await this.client.send(address, request);
      return { body: await bodyOf(answer), link: String(answer.headers.link ?? "") };
    };
    return this.#retrying(attempt).catch((error: unknown) => (isAbsent(error) ? null : Promise.reject(error)));
  }

  readonly #retrying = <Result>(attempt: () => Promise<Result>): Promise<Result> =>
    withBackoff(attempt, (error) => error instanceof Refusal && isPassingStatus(error.status), this.signal);
}

/** A 404 without one of the registry's codes may come from a proxy, or from a server that is no registry. */
export function isAbsent(error: unknown): boolean {
  return error instanceof Refusal && error.status === 404 && /_UNKNOWN$|^NOT_FOUND$/.test(error.reason);
}
