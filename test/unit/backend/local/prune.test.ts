import { cpSync, existsSync, readFileSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { planPrune } from "../../../../src/backend/local/prune/policy.js";
import { pinSnapshot, PruneIncompleteError, pruneSnapshots, Snapshot } from "../../../../src/sdk/index.js";
import { diskOf, flipBit, makeSnapshot } from "../../../support/disks.js";
import { currentHome, fixture, tempDir } from "../../../support/home.js";
import { cli, cliJson } from "../../../support/process.js";

const names = async () => (await Snapshot.list()).map((handle) => handle.name);

const inHome = (name: string) => join(currentHome(), "snapshots", name);
const DAY = 86_400_000;

function redate(name: string, year: number) {
  const descriptor = join(inHome(name), "snapshot.json");
  writeFileSync(descriptor, readFileSync(descriptor, "utf8").replace(/"created_at":"\d{4}/, `"created_at":"${year}`));
}

function skipDays(days: number) {
  vi.setSystemTime(Date.now() + days * DAY);
  onTestFinished(() => void vi.useRealTimers());
}

/** Oldest first: base ─ left ─ leaf, base ─ right, and lone. */
async function family() {
  for (const [name, parent] of [["base"], ["left", "base"], ["right", "base"], ["lone"], ["leaf", "left"]]) {
    await makeSnapshot(name, undefined, (builder) =>
      (parent ? builder.parent(parent) : builder).label("side", name === "right" ? "r" : "l"),
    );
  }
}

test("tree draws the chains, and says where one is broken", async () => {
  await family();
  const drawn = async (...args: string[]) => (await cli(["tree", ...args])).stdout.split("\n").slice(1, -1);
  const firstColumn = (lines: string[]) => lines.map((line) => line.replace(/ +\d+[sm] .*/, ""));
  expect(firstColumn(await drawn())).toEqual(["base", "├─ left", "│  └─ leaf", "└─ right", "lone"]);
  expect((await drawn("lone"))[0]).toMatch(/^lone +\d+[sm] +124 KiB +sha256:\w{12}$/);
  await Snapshot.remove("base", { force: true });
  expect(await drawn("leaf")).toEqual([
    expect.stringMatching(/^left .* parent sha256:\w{12} is missing$/),
    expect.stringMatching(/^└─ leaf/),
  ]);
});

test.each([
  [[]],
  [["--label", "side=l"]],
  [["--keep-within", "7"]],
  [["--keep-within", "1M"]],
  [["--max-size", "5 gigs"]],
  [["--max-size", "50"]],
  [["--max-size", "50B"]],
  [["--keep-last", "0"]],
  [["--keep-last", "-1"]],
])("prune %j is refused", async (args) => {
  await makeSnapshot("s");
  expect((await cli(["prune", ...args])).status).toBe(2);
  expect(await names()).toEqual(["s"]);
});

test("a dry run shows the plan that is then carried out, with a reason for each", async () => {
  await family();
  const plan = await cliJson(["prune", "--keep-last", "1", "--dry-run"]);
  expect(plan.map(({ name, action, reason }) => `${action} ${name}: ${reason}`)).toEqual([
    "keep leaf: one of the 1 newest",
    "remove lone: not one of the 1 newest",
    "remove right: not one of the 1 newest",
    "keep left: an ancestor of leaf",
    "keep base: an ancestor of leaf",
  ]);
  expect(await names()).toHaveLength(5);
  expect(await cliJson(["prune", "--keep-last", "1"])).toEqual(plan);
  expect(await names()).toEqual(["leaf", "left", "base"]);
  expect(
    (await cliJson(["verify", "--all"])).flatMap(({ missing }) => missing).filter((what) => what.startsWith("parent")),
  ).toEqual([]);
});

test("a label narrows the rules, and what lacks it keeps its ancestors", async () => {
  await family();
  await pruneSnapshots({ keepLast: 0, labels: { side: "l" } });
  expect(await names()).toEqual(["right", "base"]);
});

test("a size limit counts ancestors, and an age limit reads the descriptor's time", async () => {
  await family();
  await cliJson(["prune", "--max-size", "500KiB"]);
  expect(await names()).toEqual(["leaf", "lone", "left", "base"]);
  skipDays(40);
  await makeSnapshot("twig", undefined, (builder) => builder.parent("leaf"));
  await pruneSnapshots({ keepWithinMs: 30 * DAY });
  expect(await names()).toEqual(["twig", "leaf", "left", "base"]);
});

test("an age limit keeps an old snapshot that has just come, by a load, a second load or a copy", async () => {
  const [archive, backup] = [fixture("0.6.18-clean.tar.zst"), join(tempDir(), "backup")];
  await Snapshot.load(archive, undefined, { name: "loaded" });
  await makeSnapshot("copied");
  redate("copied", 2020);
  rmSync(join(inHome("copied"), ".msbsnap-facts.json"));
  cpSync(inHome("copied"), backup, { recursive: true, preserveTimestamps: true });
  await Snapshot.remove("copied");
  cpSync(backup, inHome("copied"), { recursive: true, preserveTimestamps: true });
  const plan = await pruneSnapshots({ keepWithinMs: 60_000 });
  expect(plan.map(({ reason }) => reason)).toEqual(["arrived recently enough", "arrived recently enough"]);
  skipDays(2);
  await Snapshot.load(archive, undefined, { name: "loaded" });
  await pruneSnapshots({ keepWithinMs: DAY });
  expect(await names()).toEqual(["loaded"]);
});

test("a link and its target are one snapshot, whose space is freed once", async () => {
  for (const name of ["old", "v2"]) await makeSnapshot(name);
  symlinkSync("old", inHome("previous"));
  symlinkSync("v2", inHome("latest"));
  symlinkSync((await makeSnapshot("far", undefined, (builder) => builder.destDir(tempDir()))).path, inHome("near"));
  const plan = await pruneSnapshots({ keepLast: 1 });
  const removed = plan.filter(({ action }) => action === "remove");
  expect(removed.map(({ snapshot, freedBytes }) => [snapshot.name, freedBytes])).toEqual([
    ["old", 124 * 1024],
    ["previous", 0],
  ]);
  expect((await names()).toSorted()).toEqual(["far", "latest", "near", "v2"]);
  expect((await cli(["verify", "latest"])).status).toBe(0);
});

test("copies count once and stay together, since either may be the sound one", async () => {
  for (const name of ["sun", "mon", "tue"]) await makeSnapshot(name);
  cpSync(inHome("tue"), inHome("again"), { recursive: true });
  cpSync(inHome("sun"), inHome("pinned"), { recursive: true });
  await pinSnapshot("pinned");
  flipBit(join(inHome("again"), "upper.ext4"));
  const plan = await pruneSnapshots({ keepLast: 2 });
  expect(plan.map(({ snapshot, reason }) => `${snapshot.name}: ${reason}`)).toEqual([
    "again: one of the 2 newest",
    "tue: one of the 2 newest",
    "mon: one of the 2 newest",
    "pinned: pinned",
    "sun: the same snapshot as pinned, which stays",
  ]);
});

test("a snapshot from the future stays with a warning, and takes no other's place", async () => {
  for (const name of ["skewed", "yesterday", "today"]) await makeSnapshot(name);
  redate("skewed", 2099);
  expect((await cli(["prune", "--keep-last", "1"])).stderr).toContain("warning: kept skewed: dated in the future");
  expect(await names()).toEqual(["skewed", "today"]);
});

test("leaving nothing usable takes --force, and a misspelt option deletes nothing", async () => {
  await makeSnapshot("only");
  truncateSync(diskOf(await makeSnapshot("damaged")), 1);
  await expect(pruneSnapshots({ keepLast: 0 })).rejects.toThrow("no usable snapshot");
  await expect(pruneSnapshots({ keepLast: 0, force: true, dry_run: true })).rejects.toThrow('no option "dry_run"');
  expect(await names()).toEqual(["damaged", "only"]);
  await cliJson(["prune", "--keep-last", "0", "--force"]);
  expect(await names()).toEqual(["damaged"]);
});

test("prune goes on past what vanished or cannot go, spares the ancestors of that, and accounts for all", async () => {
  await family();
  await makeSnapshot("newest");
  // These two change after the plan is made, once the deepest snapshot has gone.
  const onRemoved = ({ snapshot }) => {
    if (snapshot.name !== "leaf") return;
    rmSync(inHome("lone"), { recursive: true });
    writeFileSync(join(inHome("left"), "notes.txt"), "mine");
  };
  const error = await pruneSnapshots({ keepLast: 1, onRemoved }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(PruneIncompleteError);
  expect(error.decisions.map(({ snapshot, action, reason }) => `${action} ${snapshot.name}: ${reason}`)).toEqual([
    "keep newest: one of the 1 newest",
    "remove leaf: not one of the 1 newest",
    "remove lone: gone already",
    "remove right: not one of the 1 newest",
    expect.stringMatching(/^keep left: it could not be removed: .*notes\.txt/),
    "keep base: an ancestor of left",
  ]);
  expect([await names(), existsSync(join(inHome("left"), "notes.txt"))]).toEqual([["newest", "left", "base"], true]);
});

test("damaged, shared and outside folders stay, and do not count among the newest", async () => {
  await makeSnapshot("old");
  await makeSnapshot("sound");
  await makeSnapshot("far", undefined, (builder) => builder.destDir(tempDir()));
  writeFileSync(join((await makeSnapshot("shared")).path, "notes.txt"), "");
  truncateSync(diskOf(await makeSnapshot("damaged")), 1);
  await pruneSnapshots({ keepLast: 1 });
  expect(await names()).toEqual(["damaged", "shared", "far", "sound"]);
});

test("no policy removes a profile's current snapshot, one that a rule names, or an ancestor of one that stays", () => {
  const entry = fc.record({
    parent: fc.option(fc.nat()),
    age: fc.nat(100),
    size: fc.nat(100),
    role: fc.constantFrom("", "", "current", "superseded"),
  });
  const policy = fc.record(
    { keepLast: fc.nat(5), keepWithinMs: fc.nat(100), maxBytes: fc.nat(600) },
    { requiredKeys: [] },
  );
  fc.assert(
    fc.property(fc.array(entry, { maxLength: 20 }), policy, (entries, rules) => {
      const nodes = entries.map(({ parent, age, size }, index) => ({
        snapshot: {
          reference: `${index}`,
          digest: `${index}`,
          labels: [],
          allocatedBytes: size,
          createdAt: `${new Date(1000 - age).toISOString()}`,
        },
        parentDigest: parent === null || index === 0 ? null : `${parent % index}`,
        ownBytes: size,
        arrivedAt: 1000 - age,
        exemption: null,
      }));
      const withRole = (role) => new Set(entries.flatMap((each, index) => (each.role === role ? `${index}` : [])));
      const plan = planPrune(nodes, rules, { current: withRole("current"), superseded: withRole("superseded") }, 1000);
      const kept = new Set(plan.filter(({ action }) => action === "keep").map(({ snapshot }) => snapshot.reference));
      nodes.forEach(({ snapshot, parentDigest }, index) => {
        if (entries[index].role === "current" || entries[index].age <= rules.keepWithinMs)
          expect(kept).toContain(snapshot.reference);
        if (kept.has(snapshot.reference) && parentDigest) expect(kept).toContain(parentDigest);
      });
      expect(plan.slice(0, rules.keepLast ?? 0).every(({ action }) => action === "keep")).toBe(true);
      if (plan.some(({ reason }) => reason === "within the size limit")) {
        expect([...kept].reduce((sum, index) => sum + entries[index].size, 0)).toBeLessThanOrEqual(rules.maxBytes);
      }
    }),
    { seed: 3, numRuns: 300 },
  );
});
