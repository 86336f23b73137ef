// Traces an operation to find each system call that changes a file. Then stops it there, once in each way.
import { copyFileSync, cpSync, existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { checkSnapshot, inspectFolder, pull, push, Snapshot } from "../../../src/sdk/index.js";
import { saved } from "../../support/archives.js";
import { diskOf, KiB, makeDisk, makeSnapshot, noise, PINNED_IMAGE, sha256File } from "../../support/disks.js";
import { leftovers, type Operator, type Request, startOperator, traced } from "../../support/faults.js";
import { tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage, stoppedSandbox } from "../../support/msb.js";
import { expectSameDisk } from "../../support/sandboxes.js";

const WRITING_CALLS = /^(mkdir|openat|write|pwrite64|ftruncate|f(data)?sync|rename|(sym)?link|unlink|rmdir)/;
const FAULTS = ["error=ENOSPC", "error=EIO", "signal=KILL"];

const layout = (seed: string) => ({ size: 64 * KiB, writes: [{ offset: 8 * KiB, bytes: noise(8 * KiB, seed) }] });
const home = tempDir();
const [outside, exported] = [join(home, "outside"), join(home, "exports/out.tar.zst")];
const newDisk = makeDisk(layout("new"));
const [OLD, NEW] = [makeDisk(layout("old")), newDisk].map(sha256File);
let template: string;
/** With the sandbox `box` too, and so with msb's database. */
let templateWithSandbox: string;
let usesSandbox = false;
let archive: string;
let delta: string;
const [filledRemote, newRemote] = [tempDir(), join(home, "remote")];

beforeAll(async () => {
  useHome();
  await loadTinyImage();
  const parent = await makeSnapshot("parent", layout("parent"));
  const child = await Snapshot.builder("s").fromDisk(newDisk, IMAGE).parent(parent).recordIntegrity().create();
  archive = await saved(child, "in.tar.zst", { withParents: true, withImage: true });
  const pulled = await Snapshot.builder("pulled").fromDisk(newDisk, IMAGE).recordIntegrity().create();
  await push(pulled, filledRemote);

  template = useHome();
  const base = await makeSnapshot("s", layout("old"));
  await makeSnapshot("bystander", layout("new"));
  delta = await saved(await makeSnapshot("changed", layout("new")), "delta.tar.zst", { since: base });
  await Snapshot.remove("changed");
  await Snapshot.save("s", join(template, "exports/out.tar.zst"));

  templateWithSandbox = useHome();
  cpSync(template, templateWithSandbox, { recursive: true });
  copyFileSync(newDisk, await stoppedSandbox("box"));
});

function reset() {
  rmSync(useHome(home), { recursive: true });
  cpSync(usesSandbox ? templateWithSandbox : template, home, { recursive: true });
  for (const folder of [outside, newRemote]) mkdirSync(folder);
}

async function diskNamed(name: string) {
  const found = (await Snapshot.list()).find((each) => each.name === name);
  return found ? sha256File(diskOf(found)) : null;
}

/** What another machine gets from the remote. */
async function diskInRemote(name: string) {
  useHome();
  try {
    return sha256File(diskOf(await pull(newRemote, name)));
  } catch (error) {
    if (error.code === "snapshot_not_found") return null;
    throw error;
  } finally {
    useHome(home);
  }
}

interface Scenario {
  request: () => Request;
  /** What the operation changes. */
  observe: () => Promise<unknown>;
  before: unknown;
  after: unknown;
  /** Its parts are tried in full above. Only a call that gives a name meets every fault; the others meet one each. */
  sampled?: boolean;
  /** The later command that clears up after a killed one. */
  clearUp?: () => Promise<unknown>;
}

const creating = { operation: "create", disk: newDisk, image: PINNED_IMAGE } as const;
const SCENARIOS: Record<string, Scenario> = {
  create: {
    request: () => ({ ...creating, name: "fresh", destDir: outside }),
    observe: () => diskNamed("fresh"),
    before: null,
    after: NEW,
  },
  "forced create": {
    request: () => ({ ...creating, name: "s", force: true }),
    observe: () => diskNamed("s"),
    before: OLD,
    after: NEW,
  },
  "layered create from a sandbox": {
    request: () => ({ operation: "createLayered", name: "child", sandbox: "box", parent: "s" }),
    async observe() {
      const child = (await Snapshot.list()).find(({ name }) => name === "child");
      if (child) await expectSameDisk(child.path, newDisk);
      // The next capture must not descend from a snapshot that never was.
      const lineage = join(home, "sandboxes/box/snapshot-lineage.json");
      if (existsSync(lineage)) expect(JSON.parse(readFileSync(lineage, "utf8")).snapshot_id).toBe(basename(child.path));
      return `${await diskNamed("s")} ${child?.name}`;
    },
    before: `${OLD} undefined`,
    after: `${OLD} child`,
    clearUp: () => Snapshot.builder("next").fromSandbox("box").msb("0.7").create(),
    sampled: true,
  },
  "create into an archive": {
    request: () => ({ operation: "createArchive", name: "direct", sandbox: "box", archive: exported }),
    observe: async () => (await checkSnapshot(exported)).snapshot.name,
    before: "s",
    after: "direct",
    sampled: true,
  },
  save: {
    request: () => ({ operation: "save", name: "bystander", archive: exported }),
    observe: async () => (await checkSnapshot(exported)).snapshot.name,
    before: "s",
    after: "bystander",
  },
  "forced load with a parent and an image": {
    request: () => ({ operation: "load", archive, force: true }),
    async observe() {
      const disk = await diskNamed("s");
      if (disk === NEW) expect((await checkSnapshot("s")).missing).toEqual([]);
      return disk;
    },
    before: OLD,
    after: NEW,
  },
  remove: {
    request: () => ({ operation: "remove", name: "s" }),
    observe: () => diskNamed("s"),
    before: OLD,
    after: null,
  },
  prune: {
    request: () => ({ operation: "prune", keepLast: 1 }),
    observe: () => diskNamed("s"),
    before: OLD,
    after: null,
    sampled: true,
  },
  "load of a delta": {
    request: () => ({ operation: "load", archive: delta }),
    observe: async () => `${await diskNamed("s")} ${await diskNamed("changed")}`,
    before: `${OLD} null`,
    after: `${OLD} ${NEW}`,
    sampled: true,
  },
  push: {
    request: () => ({ operation: "push", name: "s", remote: newRemote }),
    observe: () => diskInRemote("s"),
    clearUp: () => push("bystander", newRemote),
    before: null,
    after: OLD,
    sampled: true,
  },
  "pull with an image": {
    request: () => ({ operation: "pull", name: "pulled", remote: filledRemote }),
    async observe() {
      const disk = await diskNamed("pulled");
      if (disk === NEW) expect((await checkSnapshot("pulled")).missing).toEqual([]);
      return disk;
    },
    before: null,
    after: NEW,
    sampled: true,
  },
};

/** The index lists exactly what is on disk, and all of that is whole. */
async function expectSoundStore() {
  const onDisk = [...(await inspectFolder(join(home, "snapshots"))), ...(await inspectFolder(outside))];
  const listed = await Snapshot.list();
  expect(listed.map((each) => each.digest).toSorted()).toEqual(onDisk.map((each) => each.digest).toSorted());
  for (const { reference } of onDisk) expect((await checkSnapshot(reference)).status).toBe("verified");
  expect(await diskNamed("bystander")).toBe(NEW);
}

/** One run first, so that no code is loaded in the runs that count. */
async function warmOperator(request: Request) {
  const operator = startOperator();
  usesSandbox = "sandbox" in request;
  reset();
  expect(await operator.ask(request)).toMatchObject({ code: "done" });
  return operator;
}

/** A call's name and first path, which are the same in every run. */
const shapeOf = (line: string) =>
  `${/^\w+/.exec(line)?.[0]}${line.includes("O_CREAT") ? " to create" : ""} ${new RegExp(`${home}[^">]*`)
    .exec(line)?.[0]
    .replace(/(staging-|removed-|snap_|layer_|blobs\/|claims\/|blocks-\w+\/)[\w-]+/g, "$1")
    .replace(/blocks-\w+/, "blocks")}`;

async function writeSteps(operator: Operator, request: Request) {
  reset();
  const threads = operator.threads();
  const { lines } = await traced(threads, [], () => operator.ask(request));
  const counts = new Map<string, number>();
  const steps = lines.flatMap((line, at) => {
    const [, id, text, call] = /^(\d+) +((\w+)\(.*)/.exec(line) ?? [];
    if (!call) return [];
    const nth = (counts.get(id + call) ?? 0) + 1;
    counts.set(id + call, nth);
    const writes = WRITING_CALLS.test(call) && (call !== "openat" || text.includes("O_CREAT")) && text.includes(home);
    // Another thread's call can split a line in two.
    const ending = text.includes("<unfinished")
      ? lines.slice(at + 1).find((later) => later.startsWith(`${id} `))
      : text;
    return writes && !/ = -1 /.test(ending ?? "")
      ? { thread: threads.indexOf(id), call, nth, text, shape: shapeOf(text) }
      : [];
  });
  // SQLite writes its journal in many small pieces. Keeping msb's index and images in step has its own tests.
  return steps
    .filter(({ shape }, at) => !shape.includes("index-v1") || steps[at - 1]?.shape !== shape)
    .filter(({ shape }) => !(usesSandbox && /\/(db|msb-index|cache)\b/.test(shape)));
}

it.each([
  ["clone a file", () => ["-e", "trace=ioctl", "-e", "inject=ioctl:error=EAGAIN"]],
  ["sync a folder", () => ["-P", outside, "-e", "trace=fsync", "-e", "inject=fsync:error=EINVAL"]],
])("creates on a filesystem that refuses to %s", async (_, flags) => {
  const request = SCENARIOS.create.request();
  const operator = await warmOperator(request);
  onTestFinished(() => void operator.stop());
  reset();
  const { result, lines } = await traced(operator.threads(), flags(), () => operator.ask(request));
  expect(lines.join()).toContain("INJECTED");
  expect(result.code).toBe("done");
  expect(await diskNamed("fresh")).toBe(NEW);
});

describe.each(Object.entries(SCENARIOS))("%s", (_, { request, observe, before, after, sampled, clearUp }) => {
  it("leaves the old or the new, whole, when any write fails or kills it", { timeout: 900_000 }, async () => {
    let operator = await warmOperator(request());
    onTestFinished(() => void operator.stop());
    const steps = await writeSteps(operator, request());
    const seen = new Set<unknown>();

    /** A thread also makes some of these calls for its own ends, so the count can miss. */
    async function inject(step: (typeof steps)[number], fault: string) {
      const alike = (all: typeof steps) => all.filter(({ shape }) => shape === step.shape);
      let aim = step;
      for (let attempt = 1; ; attempt++) {
        // The count that was traced may itself be a rare one.
        if (attempt % 3 === 0) aim = alike(await writeSteps(operator, request()))[alike(steps).indexOf(step)] ?? aim;
        const { thread, call, nth, shape } = aim;
        reset();
        const flags = ["-e", `trace=${call}`, "-e", `inject=${call}:${fault}:when=${nth}`];
        const { result, lines } = await traced([operator.threads()[thread]], flags, () => operator.ask(request()));
        if (shapeOf(lines.filter((line) => line.startsWith(call))[nth - 1] ?? "") === shape) return result;
        if (attempt === 20) throw new Error(`${fault} missed ${shape}, call ${nth} of:\n${lines.join("\n")}`);
        if (result.code === "died") operator = await warmOperator(request());
      }
    }

    for (const [index, step] of steps.entries()) {
      // Deleting needs no space.
      const clearsUp = /^(unlink|rmdir)/.test(step.call);
      const faults = FAULTS.slice(clearsUp ? 1 : 0);
      const meetsAll = !sampled || /^(rename|link)/.test(step.call);
      for (const fault of meetsAll ? faults : [faults[index % faults.length]]) {
        const outcome = await inject(step, fault);
        const where = `${fault} at ${step.shape}: ${JSON.stringify(outcome)}`;
        expect(fault.includes("KILL") ? ["died"] : ["storage", "done"], where).toContain(outcome.code);
        if (outcome.code === "storage") expect(outcome.message, where).toContain(fault.slice("error=".length));
        // Only the index and the clearing up may fail without a word.
        const isNoted = outcome.notes?.join().includes(fault.slice("error=".length));
        if (outcome.code === "done")
          expect(clearsUp || isNoted || step.shape.includes(`${home}/msbsnap`), where).toBe(true);
        if (outcome.code !== "died" && !clearsUp) expect(leftovers(home).join(), where).not.toContain("staging");

        const found = await observe();
        seen.add(found);
        expect(outcome.code === "done" ? [after] : [before, after], where).toContain(found);
        await expectSoundStore();

        if (outcome.code !== "died") continue;
        operator = startOperator();
        await operator.ask(request());
        expect(await observe(), where).toBe(after);
        await clearUp?.();
        await Snapshot.reindex();
        expect(leftovers(home), where).toEqual([]);
      }
    }
    expect(seen).toEqual(new Set([before, after]));
  });

  it("syncs what it publishes before the rename, and the folder after it", async () => {
    const operator = await warmOperator(request());
    const steps = await writeSteps(operator, request()).finally(operator.stop);
    const pathsIn = (text: string) => text.match(new RegExp(`${home}[^">]*`, "g")) ?? [];
    const unsynced = new Set<string>();
    // Neither the index nor a lock file has to outlast a crash.
    for (const { call, text } of steps.filter(
      (step) => !/index-v1|\/pulls\/|\/run\b|\/msbsnap(>|"|$)/.test(step.text),
    )) {
      const [path, target] = pathsIn(text) as string[];
      if (call.endsWith("sync")) unsynced.delete(path);
      else if (call === "openat") unsynced.add(dirname(path));
      else if (/write|truncate/.test(call)) unsynced.add(path);
      if (!call.startsWith("rename")) continue;
      expect(
        [...unsynced].filter((each) => `${each}/`.startsWith(`${path}/`)),
        text,
      ).toEqual([]);
      unsynced.add(dirname(target));
    }
    expect(steps.some(({ call }) => call.startsWith("rename"))).toBe(true);
    expect([...unsynced].filter((path) => !path.includes("staging"))).toEqual([]);
  });
});
