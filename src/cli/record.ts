import type { SnapshotRecord } from "../sdk/index.js";
import { onNote, type Session } from "./session.js";

/** A snapshot under `--json`: the fields of `msb snapshot list`, and then our own. */
export function recordJson(record: SnapshotRecord): object {
  const isDisk = record.stateKind === "file";
  return {
    artifact_path: record.reference,
    availability: record.condition,
    checkpoint_manifest_digest: record.checkpoint ?? null,
    created_at: record.createdAt,
    digest: record.digest || null,
    format: isDisk ? record.format : null,
    fstype: record.fstype || null,
    image_ref: record.imageRef,
    locality: "embedded",
    migration_error_code: null,
    migration_state: record.generation === "legacy" ? "legacy" : "canonical",
    name: record.name,
    parent_digest: record.parent,
    scope: record.scope,
    size_bytes: record.sizeBytes,
    state_kind: record.stateKind,

    path: record.reference,
    allocated_bytes: record.allocatedBytes,
    image_manifest_digest: record.imageManifestDigest,
    source_sandbox: record.sourceSandbox,
    labels: Object.fromEntries(record.labels),
    integrity: record.integrity,
    generation: record.generation,
    group: record.group,
    head: record.head,
    shared_bytes: record.sharedBytes,
    pinned: record.pinned,
    damage: record.damage,
    notes: record.notes,
  };
}

/** How `create` and `load` end: the digest, then the path, as msb does. */
export function printInstalled(session: Session, record: SnapshotRecord, quiet: boolean | undefined): void {
  if (!quiet) for (const text of record.notes ?? []) onNote(text);
  session.print(recordJson(record), quiet ? [] : [record.digest, record.reference]);
}

/** Empty for a snapshot that is simply ready. */
export function statusText({ condition, pinned, head, name }: SnapshotRecord): string {
  return [
    condition !== "ready" && condition.replace("_", " "),
    head && name?.includes(":") && "head",
    pinned && "pinned",
  ]
    .filter(Boolean)
    .join(", ");
}

export function localTime(createdAt: string): string {
  const time = new Date(createdAt);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}
