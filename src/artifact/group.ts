// msb 0.7 keeps its snapshots in group folders.
import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { visibleIn } from "../os/folder.js";
import { statOf } from "../os/stamp.js";
import { parsing } from "./parse.js";
import { GROUP_FILE, SNAPSHOT_ID } from "./file-names.js";
import { parseGroupHead } from "./formats/0.7.js";

export function groupMembers(path: string): string[] {
  return statOf(join(path, GROUP_FILE)) ? visibleIn(path).filter((member) => SNAPSHOT_ID.test(basename(member))) : [];
}

/** The group folder that holds this artifact, if any. */
export function groupOf(path: string): string | null {
  return SNAPSHOT_ID.test(basename(path)) && statOf(join(dirname(path), GROUP_FILE)) ? dirname(path) : null;
}

export function groupHead(path: string): string | null {
  const file = join(path, GROUP_FILE);
  const head = statOf(file) && parsing(file, () => parseGroupHead(readFileSync(file)));
  return head ? join(path, head) : null;
}
