import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { planPrune } from "../../src/backend/local/prune-policy.js";
import { pruneSnapshots, Snapshot } from "../../src/sdk/index.js";
import { diskOf, makeSnapshot } from "../support/disks.js";
import { tempDir } from "../support/home.js";
import { cli, cliJson } from "../support/process.js";

const names = async () => (await Snapshot.list()).map((handle) => handle.name);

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
  const descriptor = join((await Snapshot.open("lone")).path, "snapshot.json");
  writeFileSync(descriptor, readFileSync(descriptor, "utf8").replace(/"created_at":"\d{4}/, '"created_at":"2020'));
  await cliJson(["prune", "--keep-within", "30d"]);
  expect(await names()).toEqual(["leaf", "left", "base"]);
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
        parentPath: parent === null || index === 0 ? null : `${parent % index}`,
      }));
      const withRole = (role) => new Set(entries.flatMap((each, index) => (each.role === role ? `${index}` : [])));
      const plan = planPrune(nodes, rules, {
        now: 1000,
        exemption: () => null,
        current: withRole("current"),
        superseded: withRole("superseded"),
      });
      const kept = new Set(plan.filter(({ action }) => action === "keep").map(({ snapshot }) => snapshot.reference));
      nodes.forEach(({ snapshot, parentPath }, index) => {
        if (entries[index].role === "current" || entries[index].age <= rules.keepWithinMs)
          expect(kept).toContain(snapshot.reference);
        if (kept.has(snapshot.reference) && parentPath) expect(kept).toContain(parentPath);
      });
      expect(plan.slice(0, rules.keepLast ?? 0).every(({ action }) => action === "keep")).toBe(true);
      if (plan.some(({ reason }) => reason === "within the size limit")) {
        expect([...kept].reduce((sum, index) => sum + entries[index].size, 0)).toBeLessThanOrEqual(rules.maxBytes);
      }
    }),
    { seed: 3, numRuns: 300 },
  );
});
