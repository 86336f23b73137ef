import type { DiskReader } from "../disk/extents.js";
import { InvalidArgumentError } from "../errors.js";
import { meter, type OperationOptions } from "../progress.js";
import type { Content } from "./node.js";
import type { Guest } from "./overlay/guest.js";
import { hasContent } from "./overlay/merge.js";
import { onlyAttributes, resolveSeen } from "./overlay/resolve.js";

export const CHUNK = 1024 * 1024;

export async function openFile(guest: Guest, guestPath: string): Promise<Content> {
  const { path, node, view } = await resolveSeen(guest, guestPath, "follow");
  if (node.kind !== "file")
    throw new InvalidArgumentError(`${path} is a ${node.kind}, not a regular file`, "Use `msbsnap files` to list it.");
  if (!(await hasContent(node, !view.lacksImage))) throw onlyAttributes(path, view);
  return node.content();
}

/** For a total that is an estimate, as the walk that would tell it takes as long as the work. It is never passed. */
export function roughMeter(options: OperationOptions, phase: string, total: number): (bytes: number) => void {
  const advance = meter(options, phase, total);
  let left = total;
  return (bytes) => {
    const step = Math.min(bytes, left);
    left -= step;
    advance(step);
  };
}

export async function* chunksOf(content: DiskReader, options: OperationOptions): AsyncGenerator<Buffer> {
  const advance = meter(options, "reading", content.size);
  for (let offset = 0; offset < content.size; offset += CHUNK) {
    const chunk = Buffer.allocUnsafe(Math.min(CHUNK, content.size - offset));
    await content.read(chunk, offset);
    advance(chunk.length);
    yield chunk;
  }
}
