// Everything that the package publishes, by name.
export type {
  Condition,
  Labels,
  ListOptions,
  NoteOptions,
  RemoveOptions,
  SnapshotRecord,
  SnapshotScope,
} from "../backend/backend.js";
export type { ArchiveInput, ArchiveOutput } from "../archive/types.js";
export type { CheckOptions, CheckReport, SnapshotVerifyReport } from "../backend/local/verify/types.js";
export type { LoadOptions, ReadArchiveOptions } from "../backend/local/load/types.js";
export type { SaveOptions, SaveResult } from "../backend/local/save/types.js";
export type { TreeNode } from "../backend/backend.js";
export type { DoctorCheck, DoctorProblem, DoctorReport } from "../backend/local/doctor/types.js";
export type {
  Declarations,
  Dependency,
  BuildProblem,
  BuildRecord,
  BuildState,
  BuildStateOptions,
  EnsureOptions,
  EnsureOutcome,
  EnsurePhase,
  EnsureResult,
  PostinstallCommand,
  Profile,
  ProfileFile,
  ProfileSource,
  ProfileStatus,
  PullPolicy,
  RebuildReason,
  StageKind,
  StatusOptions,
} from "../profile/types.js";
export type { OnRemote, PullOptions, PushOptions, PushResult } from "../remote/types.js";
export type { RemoteSnapshot, RemoteUsage } from "../backend/local/remote/types.js";
export { UnrecordedError } from "../artifact/errors.js";
export { PruneIncompleteError } from "../backend/local/prune/errors.js";
export type { PruneDecision, PruneOptions } from "../backend/local/prune/types.js";
export {
  ConfigError,
  FileNotFoundError,
  ForeignFilesError,
  ImageNotFoundError,
  InvalidArgumentError,
  LimitExceededError,
  MsbsnapError,
  NotFoundError,
  SandboxNotFoundError,
  SandboxRunningError,
  SnapshotAlreadyExistsError,
  SnapshotHasChildrenError,
  SnapshotIntegrityError,
  SnapshotNotFoundError,
  SnapshotPinnedError,
  SourceChangedError,
  StorageError,
  UnsupportedError,
} from "../errors.js";
export type { OperationOptions, Progress } from "../progress.js";
export { type DefaultBackend, setDefaultBackend } from "../backend/choice.js";
export { CloudAuthError, CloudError } from "../backend/cloud/errors.js";
export { RuntimeMissingError } from "../msb/runtime-errors.js";
export { Sandbox } from "./sandbox.js";
export type { SandboxBuilder, SandboxHandle, SandboxPage } from "./sandbox-types.js";
export {
  diffFile,
  type DiffOptions,
  diffSnapshots,
  type FileChange,
  type Hunk,
  type ImageIdentity,
  type TextPatch,
  walkChanges,
} from "./changes.js";
export {
  extractFiles,
  type ExtractOptions,
  type ExtractResult,
  type FileEntry,
  type FileType,
  listFiles,
  type ListFilesOptions,
  readFile,
  readFolder,
  type ReadFolderOptions,
  statFile,
  type StatFileOptions,
  walkFiles,
} from "./contents.js";
export { commitImage, type CommitOptions, type CommitResult } from "./commit.js";
export { findFiles, type FindOptions, type FoundFile } from "./find.js";
export { doctor } from "./doctor.js";
export {
  BootFailedError,
  BuildFailedError,
  buildState,
  ensure,
  profileStatus,
  readBuildLog,
  StateError,
} from "./profiles.js";
export {
  LeaseLostError,
  listRemote,
  pull,
  pullAll,
  pullSnapshots,
  push,
  pushSnapshots,
  RemoteError,
  remoteUsage,
  type TransferOutcome,
} from "./remotes.js";
export {
  type AgentInstructions,
  type Checkout,
  InvalidWorkspaceError,
  type RepoProvider,
  type RevisionOptions,
  StaleRevisionError,
  Workspace,
  WorkspaceNameTakenError,
  WorkspaceNotFoundError,
  type WorkspaceRecipe,
  type WorkspaceRecord,
  type WorkspaceRepo,
  type WorkspaceSnapshot,
} from "./workspaces.js";
export { type CreateArchiveOpts, type GuestFlush, type SnapshotArchive, SnapshotBuilder } from "./builder.js";
export { SnapshotHandle } from "./handle.js";
export { loadArchives, type LoadArchivesOptions, snapshotHead } from "./load.js";
export type { HeadResult } from "../backend/backend.js";
export { SnapshotInUseError } from "../store/errors.js";
export type { GroupOptions, MsbGeneration } from "../store/types.js";
export { pinSnapshot, renameSnapshot, unpinSnapshot } from "./naming.js";
export { type RemoveResult, removeSnapshots } from "./remove.js";
export { saveArchive, type SaveOpts } from "./save.js";
export { Snapshot } from "./snapshot.js";
export {
  checkSnapshot,
  checkStore,
  inspectFolder,
  inspectSnapshot,
  pruneSnapshots,
  shareCallingThread,
  snapshotTree,
  type StoreCheck,
  type Subject,
} from "./store.js";
export type { SnapshotRef } from "./target.js";
