// Where a delta keeps what rebuilds each large file: `deltas/HEX/blocks`, and before it `deltas/HEX/copies`.
import { dirname } from "node:path/posix";
import type { Descriptor, LargeFile } from "../../artifact/descriptor.js";
import { hexOf, sha256Of } from "../../artifact/digest.js";
import { payloadPath } from "../layout.js";
import type { DeltaHeader } from "./header.js";

/** Version 1 has one file for a snapshot. */
export function deltaPath({ version }: DeltaHeader, descriptor: Descriptor, file: LargeFile): string {
  return version === 1 ? pathFor(descriptor.digest) : blocksPathFor(payloadPath(descriptor, file));
}

/** `wholePath` is where a whole archive has the file. */
export function blocksPathFor(wholePath: string): string {
  return pathFor(sha256Of(Buffer.from(wholePath)));
}

export function copiesPathBeside(blocksPath: string): string {
  return `${dirname(blocksPath)}/copies`;
}

export function deltaIdOf(blocksPath: string): string {
  return `sha256:${blocksPath.split("/")[1]}`;
}

function pathFor(id: string): string {
  return `deltas/${hexOf(id)}/blocks`;
}
