// Where a capture's large files go: into a staged folder, or later into an archive.
import { dirname, join } from "node:path";
import type { Disk } from "../../../disk/disk.js";
import { ensureFolder, writeSynced } from "../../../os/durable.js";
import { type Pass, passOver } from "../../../pipeline/pass.js";
import type { OperationOptions } from "../../../progress.js";

export type Hashing = Pick<Pass, "hash" | "domain">;

/** `file` is a path in the snapshot's folder. */
export interface Outlet {
  /** Gives the Merkle root, if that is asked for. */
  keepDisk(file: string, disk: Disk, hashing: Hashing, options: OperationOptions): Promise<string | null>;
  keepBytes(file: string, bytes: Buffer): Promise<void>;
}

/** It syncs the files, and leaves their folders to `seal`. */
export class FolderOutlet implements Outlet {
  constructor(private readonly folder: string) {}

  async keepDisk(
    file: string,
    disk: Disk,
    pass: Hashing & Pick<Pass, "before">,
    options: OperationOptions,
  ): Promise<string | null> {
    return (await passOver(disk, { ...pass, phase: "copying", copyTo: this.pathFor(file) }, options)).root;
  }

  keepBytes(file: string, bytes: Buffer): Promise<void> {
    return writeSynced(this.pathFor(file), bytes);
  }

  /** Makes the folders that lead to it. */
  pathFor(file: string): string {
    const path = join(this.folder, file);
    ensureFolder(dirname(path));
    return path;
  }
}
