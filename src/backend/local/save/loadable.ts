// Refuses, before any of it is written, an archive that `load` would refuse.
import { type Entry, inventoryText, MAX_INVENTORY_BYTES } from "../../../archive/inventory.js";
import { imageMember, INVENTORY_PATH, type MemberKind } from "../../../archive/layout.js";
import { MemberLimits } from "../../../archive/limits.js";
import { checkMemberPath } from "../../../archive/tar/header.js";
import type { Integrity } from "../../../artifact/descriptor.js";
import type { ArchivePlan } from "./gather.js";
import { membersOf } from "./members.js";

/** Stands for a hash that is not known yet. All have this length. */
const ANY_HASH = `sha256:${"0".repeat(64)}`;
const ANY_SHA: Integrity = { algorithm: "sha256", digest: ANY_HASH };

/** The most that a run adds to an inventory of 0.7, which repeats each sparse map. */
const BYTES_FOR_A_RUN = 32;

/** Gives how many sparse runs the inventory has room for. */
export function checkLoadable(plan: ArchivePlan): number {
  const { deltaMembers, imageFiles } = plan;
  const entries = membersOf(plan).map((member) => {
    const { path, kind, owner } = member;
    if ("content" in member) return entry(path, kind, member.content.length, owner);
    const { disk, integrity } = member.file;
    return { ...entry(path, kind, disk.size, owner), integrity };
  });
  for (const [file, content] of imageFiles) {
    const { path, kind } = imageMember(file);
    entries.push(entry(path, kind, Buffer.isBuffer(content) ? content.length : content.size));
  }

  const limits = new MemberLimits();
  for (const { path, kind, size } of entries) {
    checkMemberPath(path);
    limits.admit(path, kind, size);
  }
  const size = Buffer.byteLength(inventoryText(plan, entries));
  const listsRuns = plan.head.descriptor.generation === "0.7" && !deltaMembers;
  // Each file may take one run more than its share, and one to close its map.
  const needed = size + (listsRuns ? entries.length * 2 * BYTES_FOR_A_RUN : 0);
  limits.admit(INVENTORY_PATH, "inventory", needed);
  return listsRuns ? Math.max(1, Math.floor((MAX_INVENTORY_BYTES - needed) / BYTES_FOR_A_RUN)) : Infinity;
}

function entry(
  path: string,
  kind: MemberKind,
  size: number,
  owner: string | null = null,
): Entry & { readonly kind: MemberKind } {
  return { path, kind, owner, included: true, size, storedSize: size, integrity: ANY_SHA, transport: ANY_HASH };
}
