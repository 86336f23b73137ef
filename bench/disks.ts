// Real ext4 disks, made by msb and filled through a loop mount.
import { execFileSync } from "node:child_process";
import { closeSync, linkSync, mkdirSync, openSync, rmSync, statSync, writeFileSync, writeSync } from "node:fs";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { tempDir, useHome } from "../test/support/home.js";
import { IMAGE, msb, type MsbVersion, packImage, stoppedSandbox } from "../test/support/msb.js";

export const MB = 1e6;

export function mounted(image: string, use: (folder: string) => void) {
  const folder = tempDir();
  execFileSync("mount", ["-o", "loop,noinit_itable", image, folder]);
  try {
    use(folder);
  } finally {
    execFileSync("umount", [folder]);
  }
}

/** Runs `fill` on the guest's root. */
export function fillDisk(disk: string, fill: (root: string) => void) {
  mounted(disk, (folder) => {
    mkdirSync(join(folder, "upper"), { recursive: true });
    fill(join(folder, "upper"));
  });
}

/** Copies this machine's own files from `folders`, up to `bytes`. */
export function copyRealFiles(target: string, folders: string[], bytes: number) {
  mkdirSync(target, { recursive: true });
  const script =
    'tar --sort=name -cf - "${@:3}" 2>/dev/null | head -c "$2" | tar -xf - -C "$1" 2>/dev/null; du -sb "$1"';
  const copied = Number.parseInt(
    execFileSync("bash", ["-c", script, "bench", target, String(bytes), ...folders], { encoding: "utf8" }),
  );
  if (copied < bytes * 0.8) throw new Error(`${folders} hold only ${copied} of the ${bytes} bytes wanted`);
}

export const SYSTEM_FILES = ["/usr/bin", "/usr/include", "/usr/share", "/usr/lib"];

export function writeRandom(path: string, bytes: number) {
  execFileSync("sh", ["-c", 'head -c "$1" /dev/urandom >"$0"', path, String(bytes)]);
}

/** One file, with a hole of 8 KiB after each 4 KiB of data. Its blocks are allocated, so the disk has the same holes. */
export function writeFragments(path: string, count: number) {
  writeFileSync(path, "");
  execFileSync("fallocate", ["-l", String(count * 12288), path]);
  const fd = openSync(path, "r+");
  for (let index = 0; index < count; index++) writeSync(fd, randomBytes(2048).toString("hex"), index * 12288);
  closeSync(fd);
}

export async function largeImage(bytes: number) {
  const layer = tempDir();
  copyRealFiles(layer, ["/usr/lib"], bytes);
  return packImage(IMAGE, [layer]);
}

/** A home with the stopped sandbox `box`. With `disk`, that file takes the place of its own. */
export async function homeWithSandbox(
  parent: string,
  options: { version?: MsbVersion; disk?: string; image?: string; flags?: string[] },
) {
  const home = useHome(join(parent, randomBytes(4).toString("hex")));
  if (options.image) await msb(["load", "-i", options.image]);
  const disk = await stoppedSandbox("box", {}, options.flags);
  if (options.disk) {
    rmSync(disk);
    linkSync(options.disk, disk);
  }
  // Any command of a newer msb migrates the home, which should not be timed.
  await msb(["ls"], options.version);
  return { home, disk };
}

export const dataBytes = (path: string) => statSync(path).blocks * 512;
