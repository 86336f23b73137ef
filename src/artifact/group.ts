// msb 0.7 keeps its snapshots in group folders. The group's name stands for one member, its head.
import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { parseJson, validated } from "../json.js";
import { visibleIn } from "../os/folder.js";
import { statOf } from "../os/stamp.js";
import { GROUP_FILE, SNAPSHOT_ID } from "./file-names.js";
import { parsing } from "./parse.js";
import { SnapshotId, Word } from "./schemas.js";

export interface Membership {
  /** The group's. */
  readonly name: string;
  /** The snapshot's own name in it. */
  readonly member: string | null;
  readonly isHead: boolean;
}

export function isGroup(path: string): boolean {
  return statOf(join(path, GROUP_FILE)) !== undefined;
}

export function groupMembers(path: string): string[] {
  return isGroup(path) ? visibleIn(path).filter((member) => SNAPSHOT_ID.test(basename(member))) : [];
}

/** The group folder that holds this artifact, if any. */
export function groupOf(path: string): string | null {
  return SNAPSHOT_ID.test(basename(path)) && isGroup(dirname(path)) ? dirname(path) : null;
}

export function groupHead(path: string): string | null {
  const file = join(path, GROUP_FILE);
  const head = statOf(file) && parsing(file, () => parseGroupHead(readFileSync(file)));
  return head ? join(path, head) : null;
}

export function parseGroupHead(bytes: Uint8Array): string | null {
  return validated(v.object({ head: v.nullable(SnapshotId) }), parseJson(bytes)).head;
}

export function groupText(head: string | null): string {
  return JSON.stringify({ schema: "microsandbox.snapshot-group/1", head });
}

export function parseMemberName(bytes: Uint8Array): string {
  return validated(v.object({ name: Word }), parseJson(bytes)).name;
}

export function memberNameText(name: string): string {
  return JSON.stringify({ schema: "microsandbox.snapshot-group-member/1", name });
}
