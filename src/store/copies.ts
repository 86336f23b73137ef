// Choosing among copies of one snapshot. A rotten one looks like the others until it is read.
import type { StoredSnapshot } from "../artifact/directory.js";
import { knownHash } from "../artifact/facts.js";
import type { Sources } from "../disk/source-file.js";
import { explained, MsbsnapError } from "../errors.js";
import type { Home } from "../msb/home.js";
import type { OperationOptions } from "../progress.js";
import { checkLayers, type OpenSnapshot, openSnapshot } from "./open.js";

/** Gives what `use` makes of the first copy that it does not fail on, or else the first failure. There must be a copy. */
export async function tryCopies<Result>(
  copies: readonly StoredSnapshot[],
  use: (copy: StoredSnapshot, isLast: boolean) => Promise<Result>,
): Promise<Result> {
  // One that cannot be checked would pass whatever its state, so it comes after those that can.
  const ordered = [...new Set(copies)].toSorted((a, b) => doubtOf(a) - doubtOf(b));
  const failures: unknown[] = [];
  for (const copy of ordered) {
    try {
      return await use(copy, copy === ordered.at(-1));
    } catch (error) {
      if (!(explained(error) instanceof MsbsnapError)) throw error;
      failures.push(error);
    }
  }
  throw failures[0];
}

/** For a caller that checks the disk as it reads it: a copy is read here only if there is another to fall back on. */
export function openSoundCopy(
  home: Home,
  copies: readonly StoredSnapshot[],
  sources: Sources,
  options: OperationOptions,
): Promise<OpenSnapshot> {
  return tryCopies(copies, async (copy, isLast) => {
    const opened = await openSnapshot(home, copy, sources, options.signal);
    if (!isLast) await checkLayers(opened, options);
    return opened;
  });
}

function doubtOf(copy: StoredSnapshot): number {
  if (copy.fault) return 3;
  const layers = copy.descriptor?.layers ?? [];
  if (layers.every((layer) => layer.integrity)) return 0;
  return layers.every((layer) => knownHash(copy, layer)) ? 1 : 2;
}
