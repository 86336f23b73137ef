import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import Module from "node:module";
import { join } from "node:path";
import { ROOT, tempDir } from "./home.js";
import { msb, type MsbVersion, packImage } from "./msb.js";
import { must } from "./process.js";

export const BUSYBOX = "localhost/busybox:test";

/** Lets this process and its children find the `microsandbox` package, as they would a global installation. */
export function useMicrosandbox(version: MsbVersion = "0.6.18") {
  process.env.NODE_PATH = join(ROOT, ".cache/msb", version, "node_modules");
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
