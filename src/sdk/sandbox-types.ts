// The directive is a doc comment so that it survives into the published declarations.
/** @ts-ignore The package is optional. Without it these types are unchecked. */
import type * as Microsandbox from "microsandbox";
import type { SnapshotHandle } from "./handle.js";
import type { Snapshot } from "./snapshot.js";

// Each type is the package's own, with the members that lead to a snapshot put in front.
// An intersection, unlike `Omit`, keeps the builder's chained `this`.

/** A running sandbox. */
export type LiveSandbox = {
  waitForStatus(status: Microsandbox.SandboxStatus): Promise<SandboxHandle>;
  restart(options?: Microsandbox.RestartOptions): Promise<LiveSandbox>;
} & Microsandbox.Sandbox;

export type SandboxHandle = {
  /** Captures this sandbox, which must be stopped or crashed, as a snapshot called `name`. */
  snapshot(name: string): Promise<Snapshot>;
  refresh(): Promise<SandboxHandle>;
  waitForStatus(status: Microsandbox.SandboxStatus): Promise<SandboxHandle>;
  start(): Promise<LiveSandbox>;
  startDetached(): Promise<LiveSandbox>;
  connect(): Promise<LiveSandbox>;
  connectWithTimeout(timeoutMs: number): Promise<LiveSandbox>;
  connectOrStart(options?: { detached?: boolean }): Promise<LiveSandbox>;
  restart(options?: Microsandbox.RestartOptions): Promise<LiveSandbox>;
} & Microsandbox.SandboxHandle;

export type SandboxBuilder = {
  /** Boots from a snapshot, which brings its own image, so `image()` cannot be given as well. */
  fromSnapshot(snapshot: string | Snapshot | SnapshotHandle): SandboxBuilder;
  create(): Promise<LiveSandbox>;
  connectOrCreate(): Promise<LiveSandbox>;
  createWithPullProgress(): Promise<{ awaitSandbox(): Promise<LiveSandbox> } & Microsandbox.PullProgressCreate>;
} & Microsandbox.SandboxBuilder;

export interface SandboxPage {
  sandboxes: SandboxHandle[];
  nextCursor?: string;
}

export type SandboxListBuilder = Microsandbox.SandboxListBuilder;
