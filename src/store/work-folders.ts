import { dirname, join } from "node:path";
import { entriesOf, visibleIn } from "../os/folder.js";
import { workFolderIn } from "../os/staging.js";
import { rememberedPaths } from "../index/outside.js";
import type { Home } from "../msb/home.js";

/** The folders in which an interrupted command may have left its unfinished work. */
export function workFolders(home: Home, snapshots: ReadonlyArray<{ readonly path: string }>): Set<string> {
  const places = [...snapshots.map(({ path }) => path), ...rememberedPaths(home)].map((place) => dirname(place));
  return new Set([
    home.snapshots,
    workFolderIn(home.snapshots),
    ...places,
    home.cache,
    ...visibleIn(home.cache),
    ...foldersUnder(home.state),
  ]);
}

function foldersUnder(folder: string): string[] {
  const inside = entriesOf(folder).filter((entry) => entry.isDirectory() && !entry.name.startsWith("."));
  return [folder, ...inside.flatMap(({ name }) => foldersUnder(join(folder, name)))];
}
