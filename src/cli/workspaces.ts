import type { Command } from "commander";

export function registerWorkspaces(_program: Command): void {}
