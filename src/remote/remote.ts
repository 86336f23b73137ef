// A remote as one home sees it: its storage, and the folder where the home keeps what it has learnt of it.
import { existsSync } from "node:fs";
import { rm, utimes } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hexOf, sha256Of } from "../artifact/digest.js";
import { FileNotFoundError } from "../errors.js";
import type { Home } from "../msb/home.js";
import { visibleIn } from "../os/folder.js";
import { replaceFile } from "../os/staging.js";
import { statOf } from "../os/stamp.js";
import { jsonText, keyOf, LAYOUT_KEY, listFolder } from "./objects.js";
import { withStorage } from "./storage/open.js";
import type { Storage } from "./storage/storage.js";

const CACHE_KEPT_MS = 90 * 86_400_000;
const MOUNT_HINT = "Check the path, and that its drive is mounted. To start a new remote there, push with --create.";

/** A home that cannot be written to fails nothing here. */
export class Remote {
  /** All of it can be deleted at any time. */
  readonly cache: string;
  readonly #usedMark: string;

  constructor(
    home: Home,
    readonly storage: Storage,
  ) {
    const id = hexOf(sha256Of(storage.location));
    this.cache = join(home.state, "remote-cache", id);
    this.#usedMark = join(home.state, "remotes", id);
  }

  /** Throws if a push would have to make more than a new remote's own folder, as when a drive is unplugged. */
  checkMounted(): void {
    const { kind, location } = this.storage;
    if (kind !== "folder" || [LAYOUT_KEY, "records", "snapshots"].some((key) => existsSync(join(location, key))))
      return;
    // A mount point is still there without its drive, but empty.
    if (existsSync(this.#usedMark))
      throw new FileNotFoundError(
        `The remote ${location}, which this home has used before, is gone or empty`,
        MOUNT_HINT,
      );
    if (!existsSync(dirname(location)))
      throw new FileNotFoundError(`The folder ${dirname(location)} does not exist`, MOUNT_HINT);
  }

  /** Also deletes the caches of remotes that have not been used for long. */
  async markUsed(): Promise<void> {
    await this.#dropAbandonedCaches().catch(() => {});
    if (this.storage.kind === "folder" && !existsSync(this.#usedMark))
      await replaceFile(this.#usedMark, "").catch(() => {});
  }

  /** The blobs that some reader found damaged. No push builds on one. */
  async damagedBlobs(): Promise<Set<string>> {
    const noted = this.storage.kind === "registry" ? [] : (await listFolder(this.storage, "damaged")).keys();
    return new Set([
      ...noted,
      ...visibleIn(join(this.cache, "damaged")).map((path) => `sha256:${basename(path, ".json")}`),
    ]);
  }

  /** On the remote, for every host. Where that cannot be, in this home. */
  async noteDamage(digest: string): Promise<void> {
    const key = keyOf("damaged", digest);
    const here = (): Promise<void> => replaceFile(join(this.cache, key), jsonText({})).catch(() => {});
    await (this.storage.kind === "registry" ? here() : this.storage.put(key, jsonText({})).catch(here));
  }

  async forgetDamage(digest: string): Promise<void> {
    const key = keyOf("damaged", digest);
    await rm(join(this.cache, key), { force: true }).catch(() => {});
    if (this.storage.kind !== "registry") await this.storage.delete(key).catch(() => {});
  }

  async #dropAbandonedCaches(): Promise<void> {
    const now = new Date();
    if (existsSync(this.cache)) await utimes(this.cache, now, now);
    for (const path of visibleIn(dirname(this.cache))) {
      const isAbandoned =
        /\/[0-9a-f]{64}$/.test(path) && Number(now) - (statOf(path)?.mtimeMs ?? Infinity) > CACHE_KEPT_MS;
      if (isAbandoned) await rm(path, { recursive: true, force: true });
    }
  }
}

export function withRemote<Result>(
  home: Home,
  location: string,
  signal: AbortSignal | undefined,
  work: (remote: Remote) => Promise<Result>,
): Promise<Result> {
  return withStorage(location, signal, (storage) => work(new Remote(home, storage)));
}
