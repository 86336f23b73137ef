// What an interrupted pull had fetched of a file: a second link to it, outside its staging folder. It is only ever a seed
// for the next pull, so nothing in it is trusted, and it can be deleted at any time.
import { randomUUID } from "node:crypto";
import { link, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { hexOf } from "../artifact/digest.js";
import { ensureFolder } from "../os/durable.js";
import { visibleIn } from "../os/folder.js";
import { statOf } from "../os/stamp.js";

const KEPT_MS = 7 * 86_400_000;

export class Partial {
  readonly earlier: readonly string[];
  readonly #own: string;

  /** `hash` is that of the whole file. */
  constructor(
    private readonly folder: string,
    hash: string,
  ) {
    this.earlier = visibleIn(folder).filter((path) => basename(path).startsWith(hexOf(hash)));
    this.#own = join(folder, `${hexOf(hash)}.${randomUUID()}`);
  }

  /** Where no link can be made, an interrupted pull starts over. */
  async keep(path: string): Promise<void> {
    const keeping = async (): Promise<void> => (ensureFolder(this.folder), link(path, this.#own));
    await keeping().catch(() => {});
  }

  dropEarlier(): Promise<void> {
    return drop(this.earlier);
  }

  dropOwn(): Promise<void> {
    return drop([this.#own]);
  }
}

/** Deletes what no pull came back for. */
export function dropOldPartials(folder: string): Promise<void> {
  return drop(visibleIn(folder).filter((path) => Date.now() - (statOf(path)?.mtimeMs ?? Date.now()) > KEPT_MS));
}

async function drop(paths: readonly string[]): Promise<void> {
  for (const path of paths) await rm(path, { force: true }).catch(() => {});
}
