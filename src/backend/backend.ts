import type { Condition } from "../artifact/directory.js";
import type { Labels } from "../artifact/descriptor.js";
import type { Home } from "../msb/home.js";
import type { OperationOptions } from "../progress.js";

export type SnapshotScope = "disk" | "resumable";
export type { Condition, Labels };

/** What a backend knows of one snapshot. Plain data. */
export interface SnapshotRecord {
  readonly name: string | null;
  /** Its group of msb 0.7, and whether the group's name stands for it. */
  readonly group: string | null;
  readonly head: boolean;
  readonly digest: string;
  readonly reference: string;
  readonly referenceKind: "id" | "path";
  /** The format it is stored in, named for the msb releases that write it. */
  readonly generation: "legacy" | "0.6" | "0.7";
  readonly scope: SnapshotScope;
  readonly stateKind: "file" | "checkpoint";
  /** The digest of a memory snapshot's own manifest. */
  readonly checkpoint?: string;
  readonly format: "raw" | "qcow2";
  readonly fstype: string;
  /** The disk's apparent size. Null when there is no disk. */
  readonly sizeBytes: number | null;
  /** The space that its files take on this machine. */
  readonly allocatedBytes: number | null;
  /** In a list or a tree: the part of that which other snapshots hold too, by hard links. */
  readonly sharedBytes?: number;
  /** In a list or a tree: its part of a total in which a shared file counts once. */
  readonly countedBytes?: number;
  readonly imageRef: string;
  readonly imageManifestDigest: string;
  readonly parent: string | null;
  readonly createdAt: string;
  readonly labels: Labels;
  readonly sourceSandbox: string | null;
  readonly integrity: { readonly algorithm: string; readonly digest: string } | null;
  /** Prune spares it, and nothing removes or replaces it. */
  readonly pinned: boolean;
  readonly condition: Condition;
  /** Why it is not `ready`, or null. Fields that could not be read are empty. */
  readonly damage: string | null;
  /** The digest of the archive that this record was read from. */
  readonly archiveDigest?: string;
  /** What the operation that returned this record has to tell the user. */
  readonly notes?: readonly string[];
}

/** What the user typed, or a record, which stands for that very snapshot and no later one of its name. */
export type Target = string | SnapshotRecord;

export type CaptureSource =
  | { readonly kind: "sandbox"; readonly name: string }
  | { readonly kind: "disk"; readonly file: string; readonly image: string };

export interface CreateRequest extends OperationOptions {
  readonly name: string;
  readonly source: CaptureSource;
  readonly labels: Labels;
  readonly destDir?: string;
  readonly parent?: Target;
  readonly force?: boolean;
  readonly recordIntegrity?: boolean;
  readonly resumable?: boolean;
  readonly exact?: boolean;
  readonly group?: string;
  readonly msb?: "0.6" | "0.7";
  readonly layered?: boolean;
  /** The name was generated, so the group is named after the sandbox, as msb names it. */
  readonly unnamed?: boolean;
  /** The sandbox's mounts served only to build it, so a restore must not ask for them. */
  readonly withoutMounts?: boolean;
}

export interface ListOptions {
  /** Only snapshots that carry every one of these labels. */
  readonly labels?: Readonly<Record<string, string>>;
}

export interface TreeNode {
  readonly snapshot: SnapshotRecord;
  /** 0 for a root. */
  readonly depth: number;
  readonly parentPath: string | null;
  /** The parent that a root names but this home lacks. */
  readonly missingParent: string | null;
}

export interface HeadResult {
  readonly group: string;
  /** The ids of the head before and after. */
  readonly previous: string | null;
  readonly head: string;
  readonly changed: boolean;
  readonly snapshot: SnapshotRecord;
}

export interface RemoveOptions extends NoteOptions, Pick<OperationOptions, "signal"> {
  /** Remove it even though other snapshots name it as their parent. */
  readonly force?: boolean;
}

export interface NoteOptions {
  /** Hears what is left for the user to do, as when msb's index could not be updated. */
  readonly onNote?: (note: string) => void;
}

export interface Backend {
  readonly kind: "local" | "cloud";
  create(request: CreateRequest): Promise<SnapshotRecord>;
  /** Validates the metadata, and rejects for a damaged snapshot. */
  open(target: Target): Promise<SnapshotRecord>;
  get(target: Target): Promise<SnapshotRecord>;
  list(options: ListOptions): Promise<SnapshotRecord[]>;
  remove(target: Target, options: RemoveOptions): Promise<void>;
  /** The home for work on local files. A backend that has none rejects with `UnsupportedError`, naming `operation`. */
  home(operation: string): Promise<Home>;
}
