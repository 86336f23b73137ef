import type { Command } from "commander";

export function registerRemotes(_program: Command): void {}
