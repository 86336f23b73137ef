import { readFile, writeFile } from "node:fs/promises";
import type { Backend, SnapshotRecord } from "../../backend/backend.js";
import { SnapshotNotFoundError } from "../../errors.js";
import { entryOf, HASH_LABEL } from "./labels.js";
import { buildFile } from "../paths.js";
import { type Entry, EntrySchema, FailureSchema, type Registry, type RegistryContext } from "./registry.js";
import { readState, writeState } from "./state-file.js";

/** The registry of one home. It needs no server, and its lock ends with the process that holds it. */
export function localRegistry({ backend, home }: RegistryContext): Registry {
  return {
    async entry(hash) {
      const entry = await readState(buildFile(home, hash, "entry"), EntrySchema);
      if (entry) return entry;
      // A snapshot that was loaded from an archive, or that outlived its entry, is known by its label.
      const labelled = await backend.list({ labels: { [HASH_LABEL]: hash } });
      const newest = labelled.find(({ condition }) => condition === "ready") ?? labelled[0];
      return newest ? entryOf(newest) : null;
    },
    failure: (hash) => readState(buildFile(home, hash, "failure"), FailureSchema),
    hasElsewhere: async () => false,
    fetch: (entry) => openEntry(backend, entry),
    async tryLease(hash, holder) {
      const { tryLock } = await import("../../os/lock.js");
      const holderFile = buildFile(home, hash, "holder");
      const lock = tryLock(buildFile(home, hash, "lock"));
      // The holder is only for show, so it does not matter when it cannot be read or written.
      if (!lock) return { holder: (await readFile(holderFile, "utf8").catch(() => "")) || "another process" };
      await import("../../os/durable.js")
        .then(({ ensureFile }) => ensureFile(holderFile))
        .then(() => writeFile(holderFile, holder))
        .catch(() => {});
      return {
        signal: new AbortController().signal,
        publish: (entry) => writeState(buildFile(home, hash, "entry"), entry),
        fail: (failure) => writeState(buildFile(home, hash, "failure"), failure),
        release: async () => lock.release(),
      };
    },
    close: async () => {},
  };
}

/** The entry's snapshot, if this home has it. One that is damaged, unreadable or too new rejects as such. */
export async function openEntry(backend: Backend, entry: Entry): Promise<SnapshotRecord | null> {
  // The name needs no index. The digest finds a snapshot that was renamed.
  for (const reference of [entry.name, entry.digest]) {
    try {
      const snapshot = await backend.open(reference);
      if (snapshot.digest === entry.digest) return snapshot;
    } catch (error) {
      if (!(error instanceof SnapshotNotFoundError)) throw error;
    }
  }
  return null;
}
