import type { Command } from "commander";
import { registerEnsure } from "./commands/ensure.js";

export function registerProfiles(program: Command): void {
  registerEnsure(program);
}
