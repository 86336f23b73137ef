// The two ways to capture that skip the whole copy, against msb 0.7.2.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { editLayers, recordLaunch, restoredSandbox } from "../test/support/sandboxes.js";
import { fillDisk, homeWithSandbox, writeRandom } from "./disks.js";
import { compare, measure, OURS, ours, type Samples, theirs, warm } from "./measure.js";

const THEIRS = "msb 0.7.2";
const usedBytes = (folder: string) => Number.parseInt(execFileSync("du", ["-sB1", folder], { encoding: "utf8" }));

/** A sandbox restored from a snapshot of `disk` gains 2 MB in 500 files. The bytes are what the store grows by. */
export async function layeredCapture(folder: string, disk: string, rounds: number) {
  const { home } = await homeWithSandbox(folder, { disk, version: "0.7.2" });
  measure(ours("create", "base", "--from", "box"), home);
  const layers = await restoredSandbox("work", "base");
  await editLayers(layers, (raw) =>
    fillDisk(raw, (root) => {
      for (let index = 0; index < 500; index++) {
        mkdirSync(join(root, `new-${index % 50}`), { recursive: true });
        writeRandom(join(root, `new-${index % 50}/${index}`), 4000);
      }
    }),
  );
  recordLaunch("work", layers);
  warm(join(home, "sandboxes/work"));

  const store = join(home, "snapshots");
  const capturing = (command: string[]) => () => {
    const before = usedBytes(store);
    const sample = { ...measure(command, home), bytes: usedBytes(store) - before };
    measure(ours("remove", sample.stdout.trim().split("\n").at(-1)), home);
    // Or the next capture would descend from the one just removed.
    rmSync(join(home, "sandboxes/work/snapshot-lineage.json"));
    return sample;
  };
  const samples: Samples = {};
  compare(samples, "capture 2 MB of changes", rounds, {
    [OURS]: capturing(ours("create", "child", "--from", "work", "--layered")),
    [THEIRS]: capturing(theirs("0.7.2", "create", "child", "--from-sandbox", "work")),
  });
  return samples;
}

export async function archiveCapture(folder: string, disk: string, rounds: number) {
  const { home } = await homeWithSandbox(folder, { disk, version: "0.7.2" });
  const archive = join(folder, "out.msb");
  const writing = (command: string[]) => () => {
    rmSync(archive, { force: true });
    return { ...measure(command, home), bytes: statSync(archive).size };
  };
  const flags = ["create", "s", "--from-sandbox", "box", "-o", archive];
  const samples: Samples = {};
  warm(disk);
  for (const [step, our, their] of [
    ["sandbox to archive, with a hash", [], ["--integrity"]],
    ["sandbox to archive, with none", ["--no-integrity"], []],
  ] as const) {
    compare(samples, step, rounds, {
      [OURS]: writing(ours(...flags, ...our)),
      [THEIRS]: writing(theirs("0.7.2", ...flags, ...their)),
    });
  }
  return samples;
}
