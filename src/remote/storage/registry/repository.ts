// The calls of the OCI distribution specification.
import * as v from "valibot";
import { isPassingStatus, rangeOf, resuming, withBackoff, withoutSilence } from "../network.js";
import { ANY_MANIFEST, MANIFEST_TYPE } from "./artifact.js";
import type { RegistryClient } from "./client.js";
import { parsed } from "./credentials.js";
import { type Answer, bodyOf, Refusal, type Request } from "./transport.js";

const TagList = v.object({ tags: v.nullish(v.array(v.pipe(v.string(), v.regex(/^\w[\w.-]*$/))), []) });

export class Repository {
  constructor(
    private readonly client: RegistryClient,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Rejects with a Refusal of 404 if it is absent. `askedEnd` is what the registry is told. */
  blob(digest: string, start: number, end: number, askedEnd: number = end): AsyncGenerator<Buffer> {
    const request = async (offset: number): Promise<AsyncGenerator<Buffer, void, void> | null> => {
      const range = rangeOf(offset, askedEnd);
      const answer = await this.client.send(
        `blobs/${digest}`,
        { method: "GET", headers: range ? { range } : {} },
        [416],
      );
      const isThere = offset === 0 || answer.headers["content-range"]?.startsWith(`bytes ${offset}-`);
      if (answer.statusCode !== 416 && isThere) return withoutSilence(answer);
      // A registry need not know ranges.
      if (answer.statusCode === 200 && !answer.headers["content-range"]) return after(offset, withoutSilence(answer));
      answer.destroy();
      if (answer.statusCode === 416) return null;
      throw new Error("the registry sent another part of a blob than was asked for");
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
      const begun = (await this.client.send("blobs/uploads/", { method: "POST" })).resume();
      if (!begun.headers.location) throw new Error("the registry gave no address to upload to");
      const location = this.client.resolve(begun.headers.location, begun);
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
      const next = page && nextLink(page.answer);
      address = page && next ? this.client.resolve(next, page.answer) : undefined;
      if (!listed || (address && tags.size === before)) throw new Error("the registry gave a broken list of tags");
    }
    return [...tags];
  }

  #document(address: string, request: Request): Promise<{ body: Buffer; answer: Answer } | null> {
    const attempt = async (): Promise<{ body: Buffer; answer: Answer }> => {
      const answer = await this.client.send(address, request);
      return { body: await bodyOf(answer), answer };
    };
    return this.#retrying(attempt).catch((error: unknown) => (isAbsent(error) ? null : Promise.reject(error)));
  }

  readonly #retrying = <Result>(attempt: () => Promise<Result>): Promise<Result> =>
    withBackoff(attempt, isPassing, this.signal);
}

/** A registry may forget an upload at any time. */
function isPassing(error: unknown): boolean {
  return error instanceof Refusal && (isPassingStatus(error.status) || error.reason === "BLOB_UPLOAD_UNKNOWN");
}

/** A link may have other parameters before `rel`, and several relations in it. */
function nextLink({ headers }: Answer): string | undefined {
  for (const [, address, parameters = ""] of String(headers.link ?? "").matchAll(/<([^<>]+)>([^<]*)/g)) {
    const [, quoted, bare = ""] = /;\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]*))/i.exec(parameters) ?? [];
    if ((quoted ?? bare).toLowerCase().split(" ").includes("next")) return address;
  }
  return undefined;
}

async function* after(offset: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void, void> {
  let left = offset;
  for await (const chunk of chunks) {
    if (chunk.length > left) yield chunk.subarray(left);
    left = Math.max(0, left - chunk.length);
  }
}

/** A 404 without one of the registry's codes may come from a proxy, or from a server that is no registry. */
export function isAbsent(error: unknown): boolean {
  return error instanceof Refusal && error.status === 404 && /_UNKNOWN$|^NOT_FOUND$/.test(error.reason);
}
