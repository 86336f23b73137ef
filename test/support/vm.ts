import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import Module from "node:module";
import { join } from "node:path";
import { ROOT, tempDir } from "./home.js";
import { msb, msbBinary, type MsbVersion, packImage } from "./msb.js";
import { must } from "./process.js";

export const BUSYBOX = "localhost/busybox:test";
export const MICROSANDBOX_MODULES = join(ROOT, ".cache/msb/0.6.18/node_modules");

/** The native half of that release's `microsandbox` package. */
export const nativeModule = (version: MsbVersion) => join(msbBinary(version), "../../microsandbox.linux-x64-gnu.node");

/** Lets this process and its children find the `microsandbox` package, as they would a global installation. */
export function useMicrosandbox() {
  process.env.NODE_PATH = MICROSANDBOX_MODULES;
  // Node reads the variable only at start-up.
  Module._initPaths();
}

/** A root filesystem that boots: Debian's busybox-static, with its commands in /bin. */
export async function busyboxRoot() {
  const root = tempDir();
  for (const folder of ["bin", "dev", "etc", "proc", "root", "sys", "tmp"]) mkdirSync(join(root, folder));
  copyFileSync("/bin/busybox", join(root, "bin/busybox"));
  for (const command of (await must("/bin/busybox", ["--list"])).trim().split("\n")) {
    if (command !== "busybox") symlinkSync("busybox", join(root, "bin", command));
  }
  writeFileSync(join(root, "etc/passwd"), "root:x:0:0:root:/root:/bin/sh\n");
  writeFileSync(join(root, "etc/group"), "root:x:0:\n");
  return root;
}

let packed: Promise<string> | undefined;

/** Puts the bootable image `BUSYBOX` into the current home's cache. */
export async function loadBusybox(version?: MsbVersion) {
  packed ??= busyboxRoot().then((root) => packImage(BUSYBOX, [root]));
  await msb(["load", "-i", await packed], version);
}
