import type { Command } from "commander";

export function registerFiles(_program: Command): void {}
