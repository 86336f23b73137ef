import limit from "p-limit";
import { sha256Of } from "../../../artifact/digest.js";
import { FileNotFoundError, MsbsnapError } from "../../../errors.js";
import { RemoteError } from "../../errors.js";
import { collected } from "../network.js";
import { type BlobRef, BLOBS, type Content, joined, type Storage, type StoredObject } from "../storage.js";
import { type Artifact, digestOfBlob, EMPTY, keyOf, manifestFor, parseArtifact, tagOf, tombstone } from "./artifact.js";
import { RegistryClient } from "./client.js";
import { isAbsent, Repository } from "./repository.js";
import { Refusal } from "./transport.js";

const REQUESTS_AT_A_TIME = 8;

export class RegistryStorage implements Storage {
  readonly kind = "registry";
  readonly #host: string;
  readonly #repository: Repository;

  constructor(
    readonly location: string,
    private readonly signal: AbortSignal | undefined,
  ) {
    const [host = "", ...path] = location.slice("oci://".length).split("/");
    this.#host = host;
    this.#repository = new Repository(new RegistryClient(host, path.join("/"), signal), signal);
  }

  get(key: string, most: number): Promise<Buffer | null> {
    return this.#read(key, 0, most, Infinity);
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
    const asking = key.startsWith(BLOBS)
      ? this.#repository.blobSize(digestOfBlob(key))
      : this.#artifact(key).then((artifact) => artifact?.size ?? null);
    const size = await asking.catch(this.#fail);
    return size === null ? null : { key, size, modifiedMs: null };
  }

  /** Passes over the tags of images and of other programs. */
  async *list(prefix: string): AsyncGenerator<StoredObject> {
    if (prefix.startsWith(BLOBS)) return;
    const tags = (await this.#repository.tags().catch(this.#fail)) ?? [];
    const describe = async (tag: string): Promise<StoredObject[]> => {
      const bytes = await this.#repository.manifest(tag);
      const artifact = bytes && parseArtifact(bytes);
      if (!artifact || typeof artifact === "string") return [];
      const key = keyOf(tag) ?? artifact.key;
      return key?.startsWith(prefix) && tagOf(key) === tag ? [{ key, size: artifact.size, modifiedMs: null }] : [];
    };
    const inTurn = limit(REQUESTS_AT_A_TIME);
    const likely = tags.filter((tag) => keyOf(tag)?.startsWith(prefix) ?? true);
    const described = inTurn.map(likely, describe).finally(() => inTurn.clearQueue());
    yield* (await described.catch(this.#fail)).flat();
  }

  async put(key: string, content: Content, uses: readonly BlobRef[] = []): Promise<void> {
    await this.#put(key, joined(content), uses, true).catch(this.#fail);
  }

  /** A registry has no conditional write, so this only looks first. */
  putIfAbsent(key: string, content: Content, uses: readonly BlobRef[] = []): Promise<boolean> {
    return this.#put(key, joined(content), uses, false).catch(this.#fail);
  }

  /** Many registries delete only by digest, which takes every tag of a manifest. So the tag is first moved to one of its own. */
  async delete(key: string): Promise<void> {
    if (key.startsWith(BLOBS) || !(await this.stat(key))) return;
    const manifest = tombstone();
    await this.#putSmall(EMPTY).catch(this.#fail);
    await this.#repository.putManifest(tagOf(key), manifest).catch(this.#fail);
    // Where deleting is switched off or not allowed, the tag stays and stands for nothing.
    await this.#repository
      .deleteManifest(sha256Of(manifest))
      .catch((error: unknown) => error instanceof Refusal || this.#fail(error));
  }

  async checkExists(): Promise<void> {
    if (await this.#repository.tags().catch(this.#fail)) return;
    throw new FileNotFoundError(`The remote ${this.location} does not exist`, "Check the repository's name.");
  }

  async close(): Promise<void> {}

  async #put(key: string, bytes: Buffer, uses: readonly BlobRef[], replace: boolean): Promise<boolean> {
    if (key.startsWith(BLOBS)) {
      if (!replace && (await this.stat(key))) return false;
      await this.#repository.putBlob(digestOfBlob(key), bytes);
      return true;
    }
    await Promise.all([this.#repository.putBlob(sha256Of(bytes), bytes), uses.length === 0 && this.#putSmall(EMPTY)]);
    // Also refuses a tag that is an image's.
    if ((await this.#artifact(key)) && !replace) return false;
    await this.#repository.putManifest(tagOf(key), manifestFor(key, bytes, uses));
    return true;
  }

  async #putSmall(bytes: Buffer): Promise<void> {
    const digest = sha256Of(bytes);
    if ((await this.#repository.blobSize(digest)) === null) await this.#repository.putBlob(digest, bytes);
  }

  async #artifact(key: string): Promise<Artifact | null> {
    const bytes = await this.#repository.manifest(tagOf(key));
    const artifact = bytes && parseArtifact(bytes);
    if (artifact !== "foreign") return artifact === "removed" ? null : artifact;
    throw new RemoteError(
      `The tag ${tagOf(key)} in ${this.location} is not a snapshot that this msbsnap knows`,
      "Use another name, or give snapshots a repository of their own.",
    );
  }

  #read(key: string, start: number, end: number, askedEnd: number, into?: Buffer): Promise<Buffer | null> {
    return collected(this.#chunks(key, start, end, askedEnd), into).catch((error: unknown) =>
      isAbsent(error) ? null : this.#fail(error),
    );
  }

  async *#chunks(key: string, start: number, end: number, askedEnd: number): AsyncGenerator<Buffer> {
    if (key.startsWith(BLOBS)) return yield* this.#repository.blob(digestOfBlob(key), start, end, askedEnd);
    const artifact = await this.#artifact(key);
    if (!artifact) throw new Refusal(404, "MANIFEST_UNKNOWN");
    if (artifact.inline) yield artifact.inline.subarray(start, end);
    else yield* this.#repository.blob(artifact.digest, start, end, askedEnd);
  }

  /** Keeps no `cause`, which could hold a request and its token. */
  readonly #fail = (error: unknown): never => {
    this.signal?.throwIfAborted();
    if (error instanceof MsbsnapError) throw error;
    const { message, code } = error as NodeJS.ErrnoException;
    const problem = code === "EPROTO" ? "the server does not speak HTTPS" : message || code;
    throw new RemoteError(`Cannot use ${this.location}: ${problem}`, hintFor(error, this.#host));
  };
}

function hintFor(error: unknown, host: string): string {
  const { status, reason = "", code = "" } = error as Partial<Refusal> & NodeJS.ErrnoException;
  if (status === 401 || status === 403)
    return `Log in with \`docker login ${host}\`, as a user who may use this repository.`;
  if (status === 429) return "The registry limits how often it may be asked. Try again later.";
  if (reason.endsWith("BLOB_UNKNOWN")) return "The registry may have collected its garbage meanwhile. Push again.";
  if (code === "EPROTO") return "Give it a certificate: plain HTTP is used only for a registry on this machine.";
  if (/CERT|SIGNATURE/.test(code)) return "For a private authority, name its certificate in NODE_EXTRA_CA_CERTS.";
  return "Check the registry's address and the network, then try again.";
}
