// Looking inside a snapshot, against debugfs where it can do the same.
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fillDisk, homeWithSandbox, largeImage, MB } from "./disks.js";
import { compare, measure, OURS, ours, type Samples, shell, warm } from "./measure.js";

const quietly = (...command: string[]) => shell('"$@" >/dev/null', ...command);

/** This machine's own files of less than 100 kB, in their folders, as many times over as it takes. */
function copySmallFiles(target: string, count: number) {
  const found = execFileSync("find", ["/usr", "-type", "f", "-size", "-100k", "-print0"], {
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  const files = found.split("\0").slice(0, -1).toSorted();
  for (let done = 0; done < count; done += files.length) {
    const folder = join(target, String(done));
    mkdirSync(folder, { recursive: true });
    const input = files.slice(0, count - done).join("\0");
    execFileSync("sh", ["-c", 'tar -cf - --null -T - 2>/dev/null | tar -xf - -C "$0"', folder], { input });
  }
}

export async function extraction(folder: string, rounds: number) {
  const { home, disk } = await homeWithSandbox(folder, {});
  fillDisk(disk, (root) => copySmallFiles(join(root, "app"), 30_000));
  measure(ours("create", "s", "--from", "box"), home);
  const copy = join(home, "snapshots/s/upper.ext4");
  warm(copy);
  // Each run has a folder of its own: ext4 is slow to reuse the inodes of files that were just deleted.
  let runs = 0;
  const fresh = () => mkdirSync(join(folder, `out-${runs++}`), { recursive: true });
  const samples: Samples = {};
  compare(samples, "extract 30,000 files", rounds, {
    [OURS]: () => measure(ours("extract", "s", "/app", fresh()), home),
    "debugfs rdump": () => measure(["debugfs", "-R", `rdump /upper/app ${fresh()}`, copy]),
  });
  compare(samples, "the same as a tar stream", rounds, {
    [OURS]: () => measure(quietly(...ours("extract", "s", "/app", "-")), home),
  });
  for (let run = 0; run < runs; run++) rmSync(join(folder, `out-${run}`), { recursive: true });
  return samples;
}

export async function wholeRoot(folder: string, rounds: number) {
  const { home, disk } = await homeWithSandbox(folder, { image: await largeImage(300 * MB) });
  fillDisk(disk, (root) => copySmallFiles(join(root, "app"), 5000));
  fillDisk(disk, (root) => writeFileSync(join(root, "notes"), "a line\n".repeat(10_000)));
  measure(ours("create", "a", "--from", "box"), home);
  fillDisk(disk, (root) => appendFileSync(join(root, "notes"), "another\n"));
  measure(ours("create", "b", "--from", "box"), home);
  const listed = JSON.parse(measure(ours("files", "a", "/usr", "--with-image", "--json"), home).stdout);
  const { path } = listed.findLast(({ type, size_bytes }) => type === "file" && size_bytes < 100_000);
  warm(home);
  const samples: Samples = {};
  for (const [step, args] of Object.entries({
    "read one file of the image": ["cat", "a", path],
    "list with the image": ["files", "a", "--with-image"],
    "find in two snapshots": ["find", "notes"],
    "diff --patch": ["diff", "a", "b", "--patch"],
  }))
    compare(samples, step, rounds, { [OURS]: () => measure(quietly(...ours(...args)), home) });
  return samples;
}

export async function millionFiles(folder: string, rounds: number) {
  const { home, disk } = await homeWithSandbox(folder, {});
  // msb's own disk has too few inodes.
  execFileSync("mke2fs", ["-qF", "-t", "ext4", "-N", "1100000", disk]);
  fillDisk(disk, (root) => {
    for (let outer = 0; outer < 10_000; outer++) {
      mkdirSync(join(root, `d${outer}`));
      for (let inner = 0; inner < 100; inner++) writeFileSync(join(root, `d${outer}/file-${inner}.txt`), "");
    }
  });
  measure(ours("create", "s", "--from", "box"), home);
  const samples: Samples = {};
  for (const [step, args] of Object.entries({
    "list a million files": ["files", "s"],
    "the largest 20 of them": ["files", "s", "--largest", "20"],
    "find among them": ["find", "file-7.*"],
  }))
    compare(samples, step, rounds, { [OURS]: () => measure(quietly(...ours(...args)), home) });
  return samples;
}
