import type { StoredSnapshot } from "../../artifact/directory.js";
import { Lookup } from "../../index/lookup.js";
import type { Home } from "../../msb/home.js";
import { resolve, resolveSound, type Target } from "../../store/resolve.js";
import type { SnapshotRecord } from "../backend.js";
import { recordOf } from "../record.js";

export async function open(home: Home, target: Target): Promise<SnapshotRecord> {
  return recordIn(home, await resolveSound(home, target));
}

export async function get(home: Home, target: Target): Promise<SnapshotRecord> {
  return recordIn(home, await resolve(home, target));
}

/** Asks the index only to give by its digest a parent that is named by its id. */
export async function recordIn(home: Home, snapshot: StoredSnapshot): Promise<SnapshotRecord> {
  const parent = snapshot.descriptor?.parent;
  return recordOf(
    snapshot,
    parent?.startsWith("snap_") ? await new Lookup(home).find({ identities: [parent] }) : undefined,
  );
}
