// Refuses, before any of it is written, an archive that `load` would refuse.
import { type Entry, inventoryText } from "../../../archive/inventory.js";
import {
  DELTA_HEADER_PATH,
  deltaPath,
  descriptorPath,
  imageMember,
  INVENTORY_PATH,
  type MemberKind,
  payloadPath,
} from "../../../archive/layout.js";
import { MemberLimits } from "../../../archive/limits.js";
import { checkMemberPath } from "../../../archive/tar/header.js";
import type { Integrity } from "../../../artifact/descriptor.js";
import { onlyFile } from "../../../store/outgoing.js";
import type { ArchivePlan } from "./gather.js";
import { deltaHeader } from "./pack.js";

/** Stands for a hash that is not known yet. All have this length. */
const ANY_HASH = `sha256:${"0".repeat(64)}`;
const ANY_SHA: Integrity = { algorithm: "sha256", digest: ANY_HASH };

export function checkLoadable(plan: ArchivePlan): void {
  const { base, snapshots, imageFiles } = plan;
  const entries = snapshots.flatMap((snapshot) => {
    const [{ descriptor }, file] = [snapshot, onlyFile(snapshot)];
    const payload = base
      ? entry(deltaPath(descriptor), "file-delta", file.disk.size, descriptor.digest)
      : entry(payloadPath(descriptor, file), "file-payload", file.disk.size, descriptor.digest);
    return [
      entry(descriptorPath(descriptor), "snapshot-descriptor", Buffer.byteLength(descriptor.text), descriptor.digest),
      { ...payload, integrity: file.integrity },
    ];
  });
  if (base) {
    const roots = Object.fromEntries(snapshots.map(({ descriptor }) => [descriptor.digest, ANY_HASH]));
    entries.push(entry(DELTA_HEADER_PATH, "delta-header", deltaHeader(base, roots).length));
  }
  for (const [file, content] of imageFiles) {
    const { path, kind } = imageMember(file);
    entries.push(entry(path, kind, Buffer.isBuffer(content) ? content.length : content.size));
  }

  const limits = new MemberLimits();
  for (const { path, kind, size } of entries) {
    checkMemberPath(path);
    limits.admit(path, kind, size);
  }
  limits.admit(INVENTORY_PATH, "inventory", Buffer.byteLength(inventoryText(plan, entries)));
}

function entry(
  path: string,
  kind: MemberKind,
  size: number,
  owner: string | null = null,
): Entry & { readonly kind: MemberKind } {
  return { path, kind, owner, included: true, size, storedSize: size, integrity: ANY_SHA, transport: ANY_HASH };
}
