import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { checkSnapshot, Snapshot } from "../../../../../src/sdk/index.js";
import { editJson } from "../../../../support/archives.js";
import {
  allocated,
  anyLayout,
  flipBit,
  KiB,
  makeDisk,
  MiB,
  noise,
  PINNED_IMAGE,
  writeAt,
} from "../../../../support/disks.js";
import { tempDir, useHome } from "../../../../support/home.js";
import { IMAGE, loadTinyImage, writeGuestFiles } from "../../../../support/msb.js";
import { must } from "../../../../support/process.js";
import {
  descriptorAt,
  editLayers,
  expectSameDisk,
  headLayerOf,
  msbCapture,
  newer,
  newSandbox,
  recordLaunch,
  restoredSandbox,
} from "../../../../support/sandboxes.js";

const capture = (name: string, sandbox: string) => Snapshot.builder(name).fromSandbox(sandbox).recordIntegrity();
const fromDisk = (name: string, disk: string, image = PINNED_IMAGE) =>
  Snapshot.builder(name).fromDisk(disk, image).msb("0.7").recordIntegrity();
const layersOf = (path: string) => descriptorAt(path).state.layers;
/** The space that no other name shares. */
const ownBytes = (path: string) =>
  readdirSync(join(path, "layers"))
    .map((file) => join(path, "layers", file))
    .reduce((sum, file) => sum + (statSync(file).nlink === 1 ? allocated(file) : 0), 0);

/** Gives the most bytes that any one phase of the capture went through. */
async function withBytesRead(builder: ReturnType<typeof capture>) {
  let read = 0;
  const made = await builder.create({ onProgress: ({ total }) => (read = Math.max(read, total)) });
  return { made, read };
}

it("reads and stores only what changed, and stays whole for msb when its parent is gone", async () => {
  await writeGuestFiles(await newSandbox("box"), { large: noise(16 * MiB), old: "old file" });
  const base = await capture("base", "box").create();
  const layers = await restoredSandbox("work", "base");
  await editLayers(layers, async (raw) => {
    await writeGuestFiles(raw, { fresh: noise(MiB, "fresh"), secret: "a deleted secret" });
    for (const file of ["secret", "old"]) await must("debugfs", ["-w", "-R", `rm /upper/${file}`, raw]);
  });
  recordLaunch("work", layers);

  const { made: child, read } = await withBytesRead(capture("child", "work").layered());
  expect(read).toBeLessThan(2 * MiB);
  expect(ownBytes(child.path)).toBeLessThan(1.2 * MiB);
  expect(layersOf(child.path)[0]).toEqual(layersOf(base.path)[0]);
  expect([layers[1], headLayerOf(child.path)].map((file) => readFileSync(file).includes("a deleted secret"))).toEqual([
    true,
    false,
  ]);
  await must("qemu-img", ["check", headLayerOf(child.path)]);
  const whole = headLayerOf((await capture("whole", "work").create()).path);
  await expectSameDisk(child.path, whole);

  // The layers are a prefix of the parent's, which is what msb's own deltas need.
  const [archive, delta] = ["child.msb", "delta.msb"].map((name) => join(tempDir(), name));
  await newer("snapshot", "save", "child", delta, "--since", "base");
  expect(statSync(delta).size).toBeLessThan(1.2 * MiB);
  await newer("rm", "work");
  await Snapshot.remove("base", { force: true });
  await newer("snapshot", "verify", "child");
  await newer("snapshot", "save", "child", archive);
  await newer("snapshot", "load", archive, "--group", "loaded");
  const again = await restoredSandbox("again", "loaded");
  await must("qemu-img", ["compare", again.at(-1), whole]);

  // msb copies every layer but the first into a sandbox.
  await editLayers(again, (raw) => writeGuestFiles(raw, { third: "third" }));
  const grandchild = await withBytesRead(capture("grandchild", "again").layered().exact());
  expect([layersOf(grandchild.made.path).length, grandchild.read < 2 * MiB]).toEqual([3, true]);
  await expectSameDisk(grandchild.made.path, again.at(-1));
});

it("pays for scattered blocks, not for msb's clusters around them", async () => {
  await writeGuestFiles(await newSandbox("box"), { large: noise(40 * MiB) });
  await msbCapture("base", "box");
  const layers = await restoredSandbox("work", "box");
  await editLayers(layers, async (raw) => {
    const first = Number(await must("debugfs", ["-R", "bmap /upper/large 0", raw])) * 4 * KiB;
    for (let index = 0; index < 500; index++) writeAt(raw, first + index * 64 * KiB, noise(4 * KiB, index + 2));
  });
  expect(allocated(layers[1])).toBeGreaterThan(30 * MiB);
  const child = await capture("child", "work").layered().exact().create();
  expect(ownBytes(child.path)).toBeLessThan(2.2 * MiB);
  await expectSameDisk(child.path, layers[1]);
  recordLaunch("again", await restoredSandbox("again", "child"));
  await newer("modify", "again", "--compact");
  await expectSameDisk(await msbCapture("compacted", "again"), layers[1]);

  // msb recorded no hash for the parent, and nothing has read it since.
  expect(layersOf(child.path).map(({ payload }) => payload.integrity !== null)).toEqual([false, true]);
  expect(child.toJSON().notes).toEqual([expect.stringContaining("records no hash")]);
  expect((await checkSnapshot("child")).status).not.toBe("verified");
  await newer("snapshot", "verify", "child");
});

it("shows any disk over any other, compared in full", async () => {
  const inSectors = anyLayout.map((layout) => ({ ...layout, size: Math.ceil((layout.size + 1) / 512) * 512 }));
  await fc.assert(
    fc.asyncProperty(inSectors, inSectors, fc.boolean(), async (old, fresh, keepsOld) => {
      useHome();
      const parent = await fromDisk("parent", makeDisk(old)).create();
      const writes = [...(keepsOld ? old.writes : []), ...fresh.writes];
      const disk = makeDisk({ size: Math.max(old.size, fresh.size), writes });
      const child = await fromDisk("child", disk).parent(parent).layered().create();
      expect(layersOf(child.path)).toHaveLength(2);
      await expectSameDisk(child.path, disk);
      expect((await checkSnapshot("child")).status).toBe("verified");
    }),
    { numRuns: 15, seed: 15 },
  );
});

it("is not built on a damaged parent, nor hides damage that it shares", async () => {
  await writeGuestFiles(await newSandbox("box"), { file: "content" });
  const base = await capture("base", "box").create();
  await restoredSandbox("work", "base");
  flipBit(headLayerOf(base.path), 100 * MiB);
  await expect(capture("compared", "box").layered().create()).rejects.toMatchObject({ code: "snapshot_integrity" });
  await capture("shared", "work").layered().create();
  await expect((await Snapshot.open("shared")).verify()).rejects.toMatchObject({ code: "snapshot_integrity" });
});

it("is copied whole, and says why, where no layer can be added", async () => {
  const disk = makeDisk();
  const parent = await fromDisk("parent", disk).create();
  const whyWhole = async (builder: ReturnType<typeof fromDisk>) => {
    const made = await builder.layered().force().create();
    expect(layersOf(made.path)).toHaveLength(1);
    return made.toJSON().notes.at(-1);
  };
  expect(await whyWhole(fromDisk("s", disk))).toContain("no parent");
  truncateSync(disk, 4 * MiB);
  expect(await whyWhole(fromDisk("s", disk).parent(parent))).toContain("smaller");
  truncateSync(disk, 9 * MiB + 1);
  expect(await whyWhole(fromDisk("s", disk).parent(parent))).toContain("512");
});

it("takes copies of the layers to another filesystem", async () => {
  const parent = await fromDisk("parent", makeDisk()).create();
  const [disk, elsewhere] = [makeDisk({ size: 8 * MiB, writes: [] }), tempDir()];
  await must("mount", ["-t", "tmpfs", "tmpfs", elsewhere]);
  try {
    const child = await fromDisk("child", disk).parent(parent).layered().destDir(elsewhere).create();
    expect(child.toJSON().notes.at(-1)).toContain("cannot be linked");
    expect((await checkSnapshot(child.path)).status).toBe("verified");
    await expectSameDisk(child.path, disk);
  } finally {
    await must("umount", ["--lazy", elsewhere]);
  }
});

it("grows a chain as long as msb can restore, and then starts a new one", async () => {
  await loadTinyImage("tiny", "0.7.2");
  const disk = makeDisk({ size: 2 * MiB, writes: [] });
  let made = await fromDisk("s", disk, IMAGE).exact().create();
  const next = (step: number) => {
    writeAt(disk, step * 4 * KiB, noise(16, step));
    return fromDisk("s", disk, IMAGE).exact().parent(made).layered().force().create();
  };
  for (const step of [1, 2]) made = await next(step);
  // Repeating the last layer is far quicker than 251 more captures.
  const repeated = readFileSync(headLayerOf(made.path));
  editJson(join(made.path, "snapshot.json"), ({ state }) => {
    while (state.layers.length < 254) {
      const [backing, id] = [state.head, `layer_${String(state.layers.length).padStart(32, "0")}`];
      repeated.write(backing, Number(repeated.readBigUInt64BE(8)));
      writeFileSync(join(made.path, "layers", `${id}.qcow2`), repeated);
      const payload = { file_kind: "regular", integrity: null };
      state.layers.push({ ...state.layers.at(-1), backing, layer_id: id, payload });
      state.head = id;
    }
  });
  made = await Snapshot.open("s");
  made = await next(3);
  expect(layersOf(made.path)).toHaveLength(255);
  await newer("snapshot", "verify", "s");
  const layers = await restoredSandbox("work", "s");
  recordLaunch("work", layers);
  await must("qemu-img", ["compare", layers.at(-1), disk]);
  expect(descriptorAt(await msbCapture("theirs", "work")).parent).toBe(basename(made.path));

  const whole = await fromDisk("whole", disk, IMAGE).exact().parent(made).layered().create();
  expect([layersOf(whole.path).length, whole.toJSON().notes]).toEqual([1, [expect.stringContaining("as many layers")]]);
});
