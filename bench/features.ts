// What msb does not do, against the general tools that come closest.
import { mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { profileStatus } from "msbsnap";
import { IMAGE } from "../test/support/msb.js";
import { copyRealFiles, fillDisk, homeWithSandbox, MB, SYSTEM_FILES, writeRandom } from "./disks.js";
import { compare, measure, OURS, ours, type Samples, shell, warm } from "./measure.js";

const withSize = (sample, path: string) => ({ ...sample, bytes: statSync(path).size });

/** zstd reads its base whole and takes at most 2 GiB, so the disk is 1 GiB. */
export async function deltas(folder: string, rounds: number) {
  const { home, disk } = await homeWithSandbox(folder, { flags: ["--root-disk", "1G"] });
  fillDisk(disk, (root) => copyRealFiles(root, SYSTEM_FILES, 600 * MB));
  measure(ours("create", "base", "--from", "box"), home);
  fillDisk(disk, (root) => writeRandom(join(root, "new.bin"), 2 * MB));
  measure(ours("create", "child", "--from", "box", "--parent", "base"), home);
  const [base, child] = ["base", "child"].map((name) => join(home, "snapshots", name, "upper.ext4"));
  const [delta, patch, patched] = ["delta.tar.zst", "patch.zst", "patched"].map((name) => join(folder, name));
  const zstd = "zstd --patch-from";
  const samples: Samples = {};
  warm(join(home, "snapshots"));
  compare(samples, "save a delta", rounds, {
    [OURS]: () => withSize(measure(ours("save", "child", delta, "--since", "base"), home), delta),
    [zstd]: () => withSize(measure(["zstd", "-qf", "-T2", `--patch-from=${base}`, child, "-o", patch]), patch),
  });
  compare(samples, "diff", rounds, { [OURS]: () => measure(ours("diff", "base", "child"), home) });
  compare(samples, "load it", rounds, {
    [OURS]: () => (measure(ours("rm", "child"), home), measure(ours("load", delta), home)),
    [zstd]: () =>
      measure(shell('zstd -dqf --long=31 --patch-from="$1" "$2" -o "$3" && sync "$3"', base, patch, patched)),
  });
  return samples;
}

export async function listing(folder: string, rounds: number) {
  const { home, disk } = await homeWithSandbox(folder, {});
  const folders = Array.from({ length: 1000 }, (_, index) => `d${index}`);
  fillDisk(disk, (root) => {
    for (const name of folders) {
      mkdirSync(join(root, name));
      for (let index = 0; index < 100; index++)
        writeFileSync(join(root, name, `file-${index}.txt`), `${name} ${index}`);
    }
  });
  measure(ours("create", "s", "--from", "box"), home);
  // debugfs cannot walk a tree, so it is told every folder.
  const script = join(folder, "commands");
  writeFileSync(script, folders.map((name) => `ls -p /upper/${name}\n`).join(""));
  const copy = join(home, "snapshots/s/upper.ext4");
  warm(copy);
  const samples: Samples = {};
  compare(samples, "list 100,000 files", rounds, {
    [OURS]: () => measure(ours("files", "s"), home),
    debugfs: () => measure(["debugfs", "-f", script, copy]),
  });
  compare(samples, "read one file", rounds, {
    [OURS]: () => measure(ours("cat", "s", "/d500/file-50.txt"), home),
    debugfs: () => measure(["debugfs", "-R", "cat /upper/d500/file-50.txt", copy]),
  });
  return samples;
}

/** A hit needs no VM: any snapshot with the profile's label is one. */
export async function profileHit(folder: string) {
  const { home } = await homeWithSandbox(folder, {});
  const file = join(folder, "msbsnap.json");
  writeFileSync(
    file,
    JSON.stringify({
      image: IMAGE,
      pullPolicy: "never",
      dependencies: [{ type: "npm", package: "semver", version: "7.6.3" }],
    }),
  );
  const { profileHash } = await profileStatus(file);
  measure(ours("create", "built", "--from", "box", "--label", `msbsnap.profile=${profileHash}`), home);
  const samples: Samples = {};
  compare(samples, "ensure, a hit", 21, {
    [OURS]: () => measure(ours("ensure", file), home),
    "start-up alone": () => measure(ours("--version")),
  });
  return samples;
}

export async function transfers(folder: string, disk: string, rounds: number, remotes: Record<string, string>) {
  const { home } = await homeWithSandbox(folder, { disk });
  measure(ours("create", "s", "--from", "box"), home);
  const receiver = join(folder, "receiver");
  const samples: Samples = {};
  for (const [kind, remote] of Object.entries(remotes)) {
    let [pushed, pulled] = [0, 0];
    compare(samples, `push to ${kind}`, rounds, {
      [OURS]: () => measure(ours("push", "s", `${remote}/${pushed++}`), home),
    });
    compare(samples, `pull from ${kind}`, rounds, {
      [OURS]: () => (
        rmSync(receiver, { recursive: true, force: true }),
        measure(ours("pull", `${remote}/${pulled++}`, "s"), receiver)
      ),
    });
  }
  return samples;
}
