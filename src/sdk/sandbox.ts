import { sandboxBuilder, throughRuntime } from "./sandbox-bridge.js";
import type { LiveSandbox, SandboxBuilder, SandboxHandle, SandboxListBuilder, SandboxPage } from "./sandbox-types.js";

export type Sandbox = LiveSandbox;

/** The `Sandbox` of your own `microsandbox` package, which is loaded on first use, joined to msbsnap's snapshots. */
export const Sandbox = {
  builder: (name: string): SandboxBuilder => sandboxBuilder(name),
  get: (name: string): Promise<SandboxHandle> => throughRuntime((statics) => statics.get(name)),
  list: (): Promise<SandboxPage> => throughRuntime((statics) => statics.list()),
  listWith: (configure: (list: SandboxListBuilder) => SandboxListBuilder): Promise<SandboxPage> =>
    throughRuntime((statics) => statics.listWith(configure)),
  start: (name: string): Promise<Sandbox> => throughRuntime((statics) => statics.start(name)),
  startDetached: (name: string): Promise<Sandbox> => throughRuntime((statics) => statics.startDetached(name)),
  remove: (name: string): Promise<void> => throughRuntime((statics) => statics.remove(name)),
};
