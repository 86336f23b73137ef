import type { Command } from "commander";
import { registerPull } from "./commands/pull.js";
import { registerPush } from "./commands/push.js";

export function registerRemotes(program: Command): void {
  // On Node 20 the S3 client would print a notice that is meant for developers, on every run.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  registerPush(program);
  registerPull(program);
}
