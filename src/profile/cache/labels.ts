import type { SnapshotRecord } from "../../backend/backend.js";
import type { WorkspaceSnapshot } from "../../workspace/types.js";
import type { Entry } from "./registry.js";

// What is known of a build is in its snapshot's labels, so that it travels with the snapshot.
export const HASH_LABEL = "msbsnap.profile";
const DURATION_LABEL = "msbsnap.build-ms";
const VERSION_PREFIX = "msbsnap.version.";

export interface BuildFacts {
  readonly buildDurationMs: number;
  readonly versions: Readonly<Record<string, string>>;
}

export function labelsFor(hash: string, facts: BuildFacts): [string, string][] {
  return Object.entries({
    [HASH_LABEL]: hash,
    [DURATION_LABEL]: String(facts.buildDurationMs),
    ...Object.fromEntries(
      Object.entries(facts.versions).map(([key, version]) => [VERSION_PREFIX + key.replace(" ", "."), version]),
    ),
  });
}

export function factsOf(snapshot: SnapshotRecord): BuildFacts {
  return {
    buildDurationMs: Number(labelOf(snapshot, DURATION_LABEL)) || 0,
    versions: Object.fromEntries(
      snapshot.labels
        .filter(([key]) => key.startsWith(VERSION_PREFIX))
        .map(([key, version]) => [key.slice(VERSION_PREFIX.length).replace(".", " "), version]),
    ),
  };
}

export function labelOf(snapshot: SnapshotRecord, key: string): string | undefined {
  return snapshot.labels.find(([name]) => name === key)?.[1];
}

export function entryOf({ name, digest, parent, createdAt }: SnapshotRecord): Entry {
  return { name: name ?? digest, digest, parent, builtAt: createdAt };
}

export function summaryOf(profileHash: string, snapshot: SnapshotRecord): WorkspaceSnapshot {
  const { name, digest, builtAt } = entryOf(snapshot);
  return { profileHash, name, digest, builtAt, buildDurationMs: factsOf(snapshot).buildDurationMs };
}
