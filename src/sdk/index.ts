export type {
  Condition,
  Labels,
  ListOptions,
  RemoveOptions,
  SnapshotRecord,
  SnapshotScope,
} from "../backend/backend.js";
export type * from "../backend/local/contract.js";
export { UnrecordedError } from "../backend/local/errors.js";
export { PruneIncompleteError } from "../backend/local/prune/errors.js";
export type { PruneDecision, PruneOptions } from "../backend/local/prune/types.js";
export * from "../errors.js";
export type { OperationOptions, Progress } from "../progress.js";
export { type DefaultBackend, setDefaultBackend } from "../backend/choice.js";
export { CloudAuthError, CloudError } from "../backend/cloud/errors.js";
export { RuntimeMissingError } from "../msb/runtime-errors.js";
export { Sandbox } from "./sandbox.js";
export type { SandboxBuilder, SandboxHandle, SandboxPage } from "./sandbox-types.js";
export * from "./contents.js";
export * from "./doctor.js";
export * from "./profiles.js";
export * from "./remotes.js";
export * from "./workspaces.js";
export { SnapshotBuilder } from "./builder.js";
export { SnapshotHandle } from "./handle.js";
export { pinSnapshot, renameSnapshot, unpinSnapshot } from "./naming.js";
export { type RemoveResult, removeSnapshots } from "./remove.js";
export * from "./save.js";
export { Snapshot } from "./snapshot.js";
export * from "./store.js";
export type { SnapshotRef } from "./target.js";
