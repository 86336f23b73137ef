import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { imageByReference } from "../../src/image/cache.js";
import { currentSettings } from "../../src/msb/home.js";
import { tempDir } from "./home.js";
import { mounted } from "./mounted.js";
import { must } from "./process.js";

export function writeAll(root: string, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(root, path)), { recursive: true });
    fs.writeFileSync(join(root, path), content);
  }
}

/** Runs a shell script in a folder. */
export const inFolder = (cwd: string, script: string) => must("bash", ["-ec", script], { cwd });

/** The merged tree and then the layers of an image in the current home. */
export function imageFiles(reference: string) {
  const { home } = currentSettings();
  return imageByReference(home, reference).objects.map((file) => join(home.cache, file));
}

/** Has the kernel mount an image as a guest's does: from one disk on which its files follow one another. */
export async function withMountedImage<T>(files: string[], use: (root: string) => T | Promise<T>) {
  const [disk, root] = [join(tempDir(), "image"), tempDir()];
  for (const file of files) fs.appendFileSync(disk, fs.readFileSync(file));
  const device = (await must("losetup", ["--find", "--show", "--read-only", disk])).trim();
  try {
    return await withMount(["-t", "erofs", "-o", "ro", device], root, use);
  } finally {
    await must("losetup", ["--detach", device]);
  }
}

/** Gives `use` the root that a guest would have: the disk's `/upper` over a folder, by the kernel's overlayfs. */
export function asGuest<T>(image: string, disk: string, use: (root: string) => T | Promise<T>, options = "") {
  return mounted(disk, (upper) => {
    const work = join(upper, "../work");
    fs.mkdirSync(work, { recursive: true });
    const layers = `lowerdir=${image},upperdir=${upper},workdir=${work}${options}`;
    return withMount(["-t", "overlay", "overlay", "-o", layers], tempDir(), use);
  });
}

async function withMount<T>(args: string[], root: string, use: (root: string) => T | Promise<T>) {
  await must("mount", [...args, root]);
  try {
    return await use(root);
  } finally {
    await must("umount", [root]);
  }
}

const CENSUS = `
import hashlib, json, os, stat, sys
found, firsts = {}, {}
def visit(path):
    for name in sorted(os.listdir(b"." + path)):
        child = path + b"/" + name
        at, s = b"." + child, os.lstat(b"." + child)
        entry = found[child.decode("utf8", "backslashreplace")] = dict(
            mode=oct(s.st_mode), owner=[s.st_uid, s.st_gid], seconds=s.st_mtime_ns // 10**9, device=s.st_rdev,
            xattrs={n: os.getxattr(at, n, follow_symlinks=False).hex() for n in os.listxattr(at, follow_symlinks=False)})
        if stat.S_ISDIR(s.st_mode): visit(child)
        elif stat.S_ISLNK(s.st_mode): entry["target"] = os.readlink(at).hex()
        elif stat.S_ISREG(s.st_mode):
            entry["content"] = hashlib.sha256(open(at, "rb").read()).hexdigest()
            entry["first"] = firsts.setdefault((s.st_dev, s.st_ino), child.hex())
visit(b"")
json.dump(found, sys.stdout)`;

/** All that the kernel says of everything under `cwd`, by path. Node can read no extended attributes. */
export const census = (cwd: string): Record<string, Record<string, unknown>> =>
  JSON.parse(execFileSync("python3", ["-c", CENSUS], { cwd, encoding: "utf8", maxBuffer: 2 ** 28 }));
