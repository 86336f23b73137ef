import { randomUUID } from "node:crypto";
import { rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { hasCode, StorageError } from "../errors.js";
import { syncFolder } from "./durable.js";
import { ownChange } from "./own-changes.js";
import { checkRemovable } from "./refusals.js";
import { RETIRED_PREFIX, sweep, workFolderIn } from "./staging.js";

const DELETED_AT_ONCE = 16;

/** Removes folders in three steps, so that many can share a sync: out of sight, out of sight for good, and deleted. */
export class Removal {
  readonly #retired: Array<{ hidden: string; path: string }> = [];
  readonly #unsynced = new Set<string>();

  /** Takes a folder out of sight in one step, needing no free space. */
  async retire(path: string): Promise<void> {
    checkRemovable(path);
    const name = `${RETIRED_PREFIX}${randomUUID()}`;
    const moveTo = (folder: string): Promise<string> =>
      ownChange(path, () => rename(path, join(folder, name))).then(() => join(folder, name));
    const workFolder = workFolderIn(dirname(path));
    const hidden = await moveTo(workFolder).catch((error: unknown) => {
      // The work folder would have had to grow.
      if (workFolder === dirname(path) || !hasCode(error, "ENOSPC", "EDQUOT")) throw error;
      return moveTo(dirname(path));
    });
    this.#retired.push({ hidden, path });
    this.#unsynced.add(dirname(path));
  }

  async sync(): Promise<void> {
    for (const folder of this.#unsynced) {
      // A group may have followed its member.
      await syncFolder(folder).catch((error: unknown) => {
        if (!hasCode(error, "ENOENT")) throw error;
      });
      this.#unsynced.delete(folder);
    }
  }

  /** Deletes what was retired, and any leftovers beside it. It fails only for the first. */
  async reclaim(): Promise<void> {
    await this.sync();
    const failures: StorageError[] = [];
    const waiting = this.#retired.values();
    const deleteEach = async (): Promise<void> => {
      for (const { hidden, path } of waiting) {
        await rm(hidden, { recursive: true, force: true }).catch((cause: Error) => {
          const problem = `${path} is no longer listed, but some of its files are still in ${hidden}: ${cause.message}`;
          failures.push(new StorageError(problem, "Mend that, then run `msbsnap reindex` to delete them.", { cause }));
        });
      }
    };
    await Promise.all(Array.from({ length: DELETED_AT_ONCE }, deleteEach));
    for (const folder of new Set(this.#retired.map(({ hidden }) => dirname(hidden)))) await sweep(folder);
    if (failures[0]) throw failures[0];
  }
}
