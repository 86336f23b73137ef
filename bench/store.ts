// Work whose cost depends on how many snapshots there are, and start-up.
import { linkSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { addCrowd } from "../test/support/crowd.js";
import { PINNED_IMAGE } from "../test/support/disks.js";
import { useHome } from "../test/support/home.js";
import { msb, type MsbVersion } from "../test/support/msb.js";
import { homeWithSandbox } from "./disks.js";
import { compare, interleaved, measure, OURS, ours, record, type Samples, theirs, VERSIONS } from "./measure.js";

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

const CROWD = 50_000;

/** A home of this msb in which msb's index and ours have `count` snapshots like `model`. */
async function homeWithCrowd(folder: string, version: MsbVersion, model: string, count: number, options = {}) {
  const home = useHome(folder);
  await msb(["ls"], version);
  addCrowd(home, model, count, options);
  for (const command of ["reindex", "list"]) measure(ours(command), home);
  return home;
}

/** For each msb: a small snapshot, and archives of it and of its child. */
async function* models(folder: string) {
  const { home } = await homeWithSandbox(folder, {});
  for (const version of VERSIONS) {
    const generation = version.slice(0, 3);
    const [parent, child] = [`parent-${generation}`, `child-${generation}`];
    const { stdout } = measure(ours("create", parent, "--from", "box", "--msb", generation), home);
    measure(ours("create", child, "--from", "box", "--msb", generation, "--parent", parent), home);
    for (const name of [parent, child]) measure(ours("save", name, join(folder, `${name}.tar.zst`)), home);
    yield { version, parent, child, model: stdout.trim().split("\n").at(-1) };
  }
}

/** One snapshot beside 50,000, and alone with its parent. */
export async function crowd(folder: string, rounds: number, count = CROWD) {
  const samples: Samples = {};
  for await (const { version, parent, child, model } of models(folder)) {
    const homes = {
      alone: await homeWithCrowd(join(folder, `alone-${version}`), version, model, 0),
      [`beside ${count}`]: await homeWithCrowd(join(folder, `crowd-${version}`), version, model, count),
    };
    for (const home of Object.values(homes)) measure(ours("load", join(folder, `${parent}.tar.zst`)), home);
    const create = ["create", "new", "--from-disk", join(folder, "empty.raw"), "--image", PINNED_IMAGE];
    writeFileSync(join(folder, "empty.raw"), Buffer.alloc(1 << 20));
    const steps = {
      load: ["load", join(folder, `${child}.tar.zst`)],
      inspect: ["inspect", child],
      verify: ["verify", child],
      remove: ["remove", child],
      create: [...create, "--parent", parent],
      "remove again": ["remove", "new"],
    };
    for (const [name, home] of interleaved(Object.entries(homes), rounds))
      for (const [step, args] of Object.entries(steps))
        record(samples, `${step}, home of msb ${version}`, name, measure(ours(...args), home));
  }
  return samples;
}

/** One round, since each takes a new home. */
export async function pruneMany(folder: string) {
  const samples: Samples = {};
  const shapes = { unrelated: {}, "in chains of ten": { parentOf: (at: number) => (at % 10 ? at - 1 : undefined) } };
  for await (const { version, model } of models(folder)) {
    for (const [shape, options] of Object.entries(shapes)) {
      const home = await homeWithCrowd(join(folder, `${shape}-${version}`), version, model, MANY, options);
      const sample = measure(ours("prune", "--keep-last", "0", "--force"), home);
      record(samples, `prune ${MANY} ${shape}, home of msb ${version}`, OURS, sample);
    }
  }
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
