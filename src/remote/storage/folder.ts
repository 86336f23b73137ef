import { createReadStream } from "node:fs";
import { link, readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { publish, syncFolder, writeSynced } from "../../os/durable.js";
import { replaceFile, withStaging } from "../../os/staging.js";
import { statOf } from "../../os/stamp.js";
import { FileNotFoundError, hasCode, InvalidArgumentError } from "../../errors.js";
import type { Store } from "./storage.js";

export function folderStore(root: string): Store {
  if (statOf(root)?.isFile())
    throw new InvalidArgumentError(
      `${root} is a file, not a remote`,
      "Give a folder. For an archive, use save or load.",
    );
  const pathOf = (key: string): string => join(root, key);
  return {
    location: root,
    read: (key, limit) => unlessAbsent(buffer(createReadStream(pathOf(key), { end: limit - 1 }))),
    write: (key, content, replace) =>
      replace ? replaceFile(pathOf(key), content).then(() => true) : createFile(pathOf(key), content),
    size: async (key) => (await unlessAbsent(stat(pathOf(key))))?.size ?? null,
    list: async (folder, start) =>
      ((await unlessAbsent(readdir(pathOf(folder)))) ?? []).filter((name) => name.startsWith(start)),
    remove: (key) => rm(pathOf(key), { force: true }),
    upload: (key, _dataBytes, save) => save(pathOf(key)),
    download: pathOf,
    checkExists() {
      if (!statOf(root))
        throw new FileNotFoundError(`The remote ${root} does not exist`, "Check the path, and that it is mounted.");
    },
  };
}

/** A link fails if its name is taken, also between the hosts of a network filesystem. */
function createFile(path: string, content: string): Promise<boolean> {
  return withStaging(dirname(path), async (staging) => {
    const staged = staging.newPath();
    await writeSynced(staged, content);
    try {
      await link(staged, path);
    } catch (error) {
      if (statOf(path)) return false;
      // FAT, as on a removable drive, has no links.
      if (!hasCode(error, "EPERM", "ENOTSUP", "ENOSYS")) throw error;
      await publish(staged, path);
    }
    await syncFolder(dirname(path));
    return true;
  });
}

function unlessAbsent<Value>(reading: Promise<Value>): Promise<Value | null> {
  return reading.catch((error: unknown) => (hasCode(error, "ENOENT") ? null : Promise.reject(error)));
}
