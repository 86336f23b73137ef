import type { Command } from "commander";
import { registerCat } from "./commands/cat.js";
import { registerDiff } from "./commands/diff.js";
import { registerFileListing } from "./commands/files.js";

/** The commands that look inside a snapshot. */
export function registerFiles(program: Command): void {
  for (const register of [registerFileListing, registerCat, registerDiff]) register(program);
}
