import { join } from "node:path";
import { merkleIntegrity } from "../../../artifact/descriptor.js";
import { readArtifact, type StoredSnapshot } from "../../../artifact/directory.js";
import { PAYLOAD_FILE } from "../../../artifact/file-names.js";
import { newDescriptor06 } from "../../../artifact/formats/0.6.js";
import { checkNewName } from "../../../artifact/names.js";
import { checkSmall } from "../../../artifact/parse.js";
import { isWellFormed } from "../../../artifact/schemas.js";
import { now } from "../../../artifact/timestamp.js";
import { InvalidArgumentError, UnsupportedError } from "../../../errors.js";
import type { Catalog } from "../../../index/catalog.js";
import { canonicalPath } from "../../../index/outside.js";
import { loadCatalog } from "../../../index/refresh.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import { withStaging } from "../../../os/staging.js";
import { checkChildless, checkDeletable } from "../../../store/guards.js";
import { alreadyExists, install, occupantOf, seal, stageFolder, withStoreLock } from "../../../store/publish.js";
import { resolveSound } from "../../../store/resolve.js";
import type { CreateRequest, SnapshotRecord } from "../../backend.js";
import { recordOf } from "../../record.js";
import { copyDisk, withCapturable } from "./capture.js";

const TAKEN_HINT = "Choose another name, or replace it with --force.";

export async function create(home: Home, request: CreateRequest): Promise<SnapshotRecord> {
  checkRequest(request);
  const { name, labels, force, signal } = request;
  const folder = request.destDir === undefined ? home.snapshots : absolutePath(request.destDir);
  const path = join(folder, name);
  // Now, so as not to copy for nothing, and again under the lock.
  await replaceable(home, path, force);
  const chosen = request.parent === undefined ? null : await resolveSound(home, request.parent);

  return withCapturable(home, request, (source) =>
    withStaging(folder, async (staging) => {
      const staged = await stageFolder(staging);
      const { size, root, notes } = await copyDisk(source, join(staged, PAYLOAD_FILE), request);
      const wantedParent = chosen?.descriptor.digest ?? source.bootedFrom;

      const commit = async (): Promise<SnapshotRecord> => {
        const replaced = await replaceable(home, path, force);
        // A parent that was named by its path need not be in the index, but it must still be there.
        if (chosen) await resolveSound(home, chosen);
        const parent = wantedParent && lastingParent(home, await loadCatalog(home), wantedParent, chosen, replaced);
        const fields = { ...source, labels, createdAt: now(), parent, fstype: "ext4" };
        const recorded = request.recordIntegrity ? merkleIntegrity(root as string, size) : null;
        await seal(staged, newDescriptor06(fields, size, recorded), {
          roots: recorded ? {} : { [PAYLOAD_FILE]: root as string },
        });
        const made = readArtifact(staged) as StoredSnapshot;
        signal?.throwIfAborted();
        await install(home, staged, path, replaced !== null, TAKEN_HINT);
        return { ...recordOf({ ...made, path, name }), notes };
      };
      // Otherwise the rename alone picks one winner for the name.
      return force || wantedParent ? withStoreLock(home, signal, commit) : commit();
    }),
  );
}

function checkRequest({ name, labels, resumable, signal }: CreateRequest): void {
  signal?.throwIfAborted();
  if (resumable)
    throw new UnsupportedError("Resumable snapshots are not supported", "Take a disk snapshot, without resumable.");
  checkNewName(name);
  for (const [key, value] of labels) {
    if (key !== "" && [key, value].every((text) => typeof text === "string" && isWellFormed(text))) continue;
    throw new InvalidArgumentError(
      `The label ${JSON.stringify(key)} is not valid`,
      "Give a key that is not empty, and a value, both as text.",
    );
  }
  // With room for the descriptor's other fields.
  checkSmall(Buffer.byteLength(JSON.stringify(labels)) + 4096, "The descriptor with these labels");
}

/** The snapshot that `path` would lose, if any. */
async function replaceable(home: Home, path: string, force: boolean | undefined): Promise<StoredSnapshot | null> {
  const occupant = occupantOf(path);
  if (!occupant) return null;
  if (!force) throw alreadyExists(path, TAKEN_HINT);
  checkDeletable(home, occupant);
  checkChildless(home, await loadCatalog(home), occupant, "Remove those first, or choose another name.");
  return occupant;
}

/** The digest to record. A snapshot that replaces its own parent takes that one's parent. */
function lastingParent(
  home: Home,
  catalog: Catalog,
  identity: string,
  chosen: StoredSnapshot | null,
  replaced: StoredSnapshot | null,
): string | null {
  const copies = [...catalog.withIdentity(identity), ...(chosen ? [chosen] : [])];
  const lasting = copies.find(
    (copy) => !replaced || canonicalPath(home, copy.path) !== canonicalPath(home, replaced.path),
  );
  return (lasting ?? (copies[0] && catalog.parentOf(copies[0])))?.descriptor?.digest ?? null;
}
