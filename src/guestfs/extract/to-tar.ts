import { posix } from "node:path";
import type { OperationOptions } from "../../progress.js";
import type { Guest } from "../overlay/guest.js";
import { roughMeter } from "../read.js";
import { type TarEntry, tarOf } from "../tar/stream.js";
import type { Located } from "../walk.js";
import { Selection } from "./selection.js";

/** It rejects at once if there is no such path. */
export async function tarOfPath(
  guest: Guest,
  path: string,
  options: OperationOptions & { privileged?: boolean; onNote?: (note: string) => void },
): Promise<AsyncGenerator<Buffer>> {
  const selection = await Selection.of(guest, path, options.privileged);
  return tarOfSelection(selection, roughMeter(options, "reading", await selection.roughSize(guest)), options.onNote);
}

/** The archive holds the file or folder under its own name. The root's entries lie at the top. */
async function* tarOfSelection(
  selection: Selection,
  advance: (bytes: number) => void,
  onNote?: (note: string) => void,
): AsyncGenerator<Buffer> {
  const { top } = selection;
  const cut = top.path.length - posix.basename(top.path).length;
  const entryOf = async ({ path, node }: Located): Promise<TarEntry> => ({
    path: path.slice(cut),
    node,
    permissions: selection.permissionsOf(node),
    xattrs: await selection.xattrsOf(node),
  });
  async function* entries(): AsyncGenerator<TarEntry> {
    if (top.path !== "/") yield entryOf(top);
    for await (const visits of selection.visits()) for (const visit of visits) yield entryOf(visit);
  }
  yield* tarOf(entries(), { sparse: true, advance });
  for (const note of selection.notes) onNote?.(note);
}
