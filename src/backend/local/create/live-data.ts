import { checkDiskSize } from "../../../artifact/parse.js";
import { type Disk, readerOf, without } from "../../../disk/disk.js";
import { flatten, type OpenLayer } from "../../../disk/layers.js";
import { wasLeftMounted } from "../../../guestfs/ext4/superblock.js";
import { findUnused } from "../../../guestfs/ext4/unused.js";
import type { CreateRequest } from "../../backend.js";

const CRASH_NOTE =
  "the guest did not shut down cleanly: what it had not synced may be lost, and what it deleted in its last moments " +
  "may remain, as may names in the journal. For a clean snapshot, start it, stop it normally and create again";

/** The disk that `layers` make, with holes where only deleted data lies. */
export async function liveDataOf(
  layers: readonly OpenLayer[],
  { exact, signal }: CreateRequest,
): Promise<{ disk: Disk; notes: string[] }> {
  const whole = await flatten(layers, signal);
  checkDiskSize(whole.size, "The disk");
  const found = exact ? null : await findUnused(readerOf(whole), whole.pieces, signal);
  const notes = found && "keptBecause" in found ? [`copied exactly, with any deleted data: ${found.keptBecause}`] : [];
  if (await wasLeftMounted(readerOf(whole))) notes.push(CRASH_NOTE);
  return { disk: found && "unused" in found ? without(whole, found.unused) : whole, notes };
}
