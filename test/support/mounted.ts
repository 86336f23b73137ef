import { createHash } from "node:crypto";
import {
  closeSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { tempDir } from "./home.js";
import { must } from "./process.js";

/** A new filesystem with `/upper`, in small groups so that there are many. */
export async function makeDisk(options: string[] = [], mebibytes = 48) {
  const [disk, seed] = [join(tempDir(), "disk.ext4"), tempDir()];
  mkdirSync(join(seed, "upper"));
  writeFileSync(disk, "");
  truncateSync(disk, mebibytes * 2 ** 20);
  await must("mke2fs", ["-q", "-t", "ext4", "-b", "4096", "-I", "256", "-g", "2048", "-d", seed, ...options, disk]);
  return disk;
}

export async function copyOf(disk: string) {
  const copy = join(tempDir(), "copy.ext4");
  await must("cp", ["--sparse=always", disk, copy]);
  return copy;
}

export const debugfs = (disk: string, ...commands: string[]) =>
  must("debugfs", ["-w", "-f", "-", disk], { input: `${commands.join("\n")}\n` });

/** Has the kernel mount the disk, which recovers it, and gives `use` its `/upper`. */
export async function mounted<T>(disk: string, use: (upper: string) => T | Promise<T>, options = "defaults") {
  const point = tempDir();
  await must("mount", ["-t", "ext4", "-o", `loop,noinit_itable,${options}`, disk, point]);
  try {
    return await use(join(point, "upper"));
  } finally {
    await must("umount", [point]);
  }
}

/** Stops the mounted filesystem dead, as a power cut would. Nothing more reaches its disk. */
export const crash = (path: string) => must("xfs_io", ["-x", "-c", "shutdown", path]);

export const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

/** Everything under `root`, as the kernel reports it. */
export function survey(root: string, under = "") {
  const found: Record<string, object> = {};
  for (const name of readdirSync(root + under)) {
    const path = `${under}/${name}`;
    const stat = lstatSync(root + path, { bigint: true });
    const common = { mode: Number(stat.mode) & 0o7777, uid: Number(stat.uid), modified: Number(stat.mtimeMs) };
    if (stat.isDirectory()) Object.assign(found, { [path]: common }, survey(root, path));
    else if (stat.isSymbolicLink()) found[path] = { ...common, target: readlinkSync(root + path) };
    else found[path] = { ...common, content: sha256(readFileSync(root + path)) };
  }
  return found;
}

/** Commits the journal as far as this path's changes. */
export function syncPath(path: string) {
  const fd = openSync(path, "r");
  fsyncSync(fd);
  closeSync(fd);
}
