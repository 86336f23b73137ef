// Work whose cost depends on how many snapshots there are, and start-up.
import { linkSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { useHome } from "../test/support/home.js";
import { msb } from "../test/support/msb.js";
import { homeWithSandbox } from "./disks.js";
import { compare, measure, OURS, ours, type Samples, theirs, VERSIONS } from "./measure.js";

export const MANY = 5000;

/** Fills a home with snapshots that differ in a label and share one disk file. */
export function addMany(home: string, model: string, count = MANY) {
  const descriptor = readFileSync(join(model, "snapshot.json"), "utf8");
  for (let index = 0; index < count; index++) {
    const folder = join(home, "snapshots", `s${index}`);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "snapshot.json"), descriptor.replace('"labels":{}', `"labels":{"n":"${index}"}`));
    linkSync(join(model, "upper.ext4"), join(folder, "upper.ext4"));
  }
}

export async function manySnapshots(folder: string, rounds: number) {
  const { home: source } = await homeWithSandbox(folder, {});
  const archive = join(source, "small.tar.zst");
  measure(ours("create", "small", "--from", "box"), source);
  measure(ours("save", "small", archive), source);

  const contenders = [];
  for (const version of [undefined, ...VERSIONS]) {
    const home = useHome(join(folder, `many-${version}`));
    await msb(["ls"], version);
    addMany(home, join(source, "snapshots/small"));
    const run = (...args: string[]) => measure(version ? theirs(version, ...args) : ours(...args), home);
    contenders.push({ name: version ? `msb ${version}` : OURS, run });
  }
  const samples: Samples = {};
  const byEach = (step: string, work) =>
    compare(samples, step, rounds, Object.fromEntries(contenders.map(({ name, run }) => [name, () => work(run)])));
  byEach("reindex", (run) => run("reindex"));
  byEach("list", (run) => run("list", "--format", "json"));
  byEach("load a small archive", (run) => {
    const sample = run("load", archive);
    run("remove", sample.stdout.trim().split("\n").at(-1));
    return sample;
  });
  const [{ run }] = contenders;
  for (const args of [["tree"], ["prune", "--keep-last", "10", "--dry-run"], ["inspect", "s4000"]])
    compare(samples, args.join(" "), rounds, { [OURS]: () => run(...args) });
  return samples;
}

export function startUp(folder: string) {
  const samples: Samples = {};
  compare(samples, "start-up", 41, {
    "node -e 0": () => measure([process.execPath, "-e", "0"]),
    "msbsnap --version": () => measure(ours("--version")),
    "msbsnap list, empty home": () => measure(ours("list"), folder),
  });
  return samples;
}
