import { createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, test, vi } from "vitest";
import {
  ImageNotFoundError,
  InvalidArgumentError,
  SandboxNotFoundError,
  Snapshot,
  SnapshotAlreadyExistsError,
  SnapshotHandle,
  SnapshotHasChildrenError,
  SnapshotNotFoundError,
  UnsupportedError,
} from "../../../src/sdk/index.js";
import {
  allocated,
  diskOf,
  GiB,
  KiB,
  makeDisk,
  makeSnapshot,
  MiB,
  noise,
  PINNED_IMAGE,
  smallLayout,
} from "../../support/disks.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";

const child = (name: string, parent: string) =>
  makeSnapshot(name, smallLayout(name), (builder) => builder.parent(parent));
const names = async () => (await Snapshot.list()).map((handle) => handle.name);

describe("a snapshot", () => {
  test("made by msb has every getter", async () => {
    const handle = await Snapshot.load(fixture("0.6.18-clean.tar.zst"));
    const snapshot = await handle.open();
    const stored = JSON.parse(readFileSync(join(snapshot.path, "snapshot.json"), "utf8"));
    const shared = {
      digest: "sha256:1c5ccf3a93b2f8db703453030f7158f521de46b0ac9b119fc873bd22f2e24164",
      name: "clean",
      reference: join(currentHome(), "snapshots/clean"),
      referenceKind: "path",
      sizeBytes: 4294967296n,
      imageRef: "localhost/busybox:passwd",
      format: "raw",
      scope: "disk",
    };
    const own = {
      imageManifestDigest: stored.image.manifest_digest,
      fstype: "ext4",
      parent: null,
      createdAt: stored.created_at,
      sourceSandbox: stored.source_sandbox,
    };
    for (const [key, value] of Object.entries({ ...shared, ...own })) expect(snapshot[key], key).toBe(value);
    expect(handle).toBeInstanceOf(SnapshotHandle);
    expect(handle).toMatchObject({ ...shared, parentDigest: null, createdAt: new Date(stored.created_at) });
  });

  test("has its labels sorted by key, the last value winning", async () => {
    const snapshot = await makeSnapshot("s", smallLayout(), (builder) =>
      builder.label("b", "1").label("10", "x").label("9", "y").label("b", "2").label("__proto__", "p"),
    );
    expect(snapshot.labels).toEqual([
      ["10", "x"],
      ["9", "y"],
      ["__proto__", "p"],
      ["b", "2"],
    ]);
  });

  test("records no hash unless asked", async () => {
    const snapshot = await Snapshot.builder("s").fromDisk(makeDisk(), PINNED_IMAGE).create();
    expect(await snapshot.verify()).toEqual({
      digest: snapshot.digest,
      path: snapshot.path,
      upper: { kind: "notRecorded" },
    });
  });

  test("keeps the home that it came from", async () => {
    await makeSnapshot("base");
    const [snapshot, handle] = [await child("s", "base"), await Snapshot.get("s")];
    useHome();
    await snapshot.saveTo(join(tempDir(), "a.tar.zst"), { withParents: true });
    expect((await handle.open()).digest).toBe(snapshot.digest);
    await handle.remove();
    expect(existsSync(snapshot.path)).toBe(false);
  });

  test("does not stand for a later one of its name", async () => {
    await makeSnapshot("s");
    const stale = await Snapshot.get("s");
    await makeSnapshot("s", smallLayout(2), (builder) => builder.force());
    await expect(stale.remove()).rejects.toThrow(SnapshotNotFoundError);
    expect(await names()).toEqual(["s"]);
  });
});

describe("the builder", () => {
  test("refuses what it cannot do, and leaves nothing", async () => {
    const fromDisk = () => Snapshot.builder("s").fromDisk(makeDisk(), PINNED_IMAGE);
    await expect(Snapshot.builder("s").create()).rejects.toThrow(InvalidArgumentError);
    await expect(fromDisk().resumable().create()).rejects.toMatchObject({
      name: "UnsupportedError",
      code: "unsupported",
    });
    await expect(fromDisk().resumable().create()).rejects.toThrow(UnsupportedError);
    await expect(fromDisk().parent("absent").create()).rejects.toThrow(SnapshotNotFoundError);
    await expect(Snapshot.builder("s").fromSandbox("absent").create()).rejects.toThrow(SandboxNotFoundError);
    await expect(Snapshot.builder("s").fromDisk(makeDisk(), "alpine").create()).rejects.toThrow(ImageNotFoundError);
    expect(await names()).toEqual([]);
  });

  test("replaces a snapshot only when forced, and never a parent", async () => {
    const first = await makeSnapshot("s");
    await expect(makeSnapshot("s")).rejects.toThrow(SnapshotAlreadyExistsError);
    const second = await makeSnapshot("s", smallLayout(2), (builder) => builder.force());
    expect(second.digest).not.toBe(first.digest);
    await child("kid", "s");
    await expect(makeSnapshot("s", smallLayout(3), (builder) => builder.force())).rejects.toThrow(/parent of kid/);
    await expect(Snapshot.remove("s")).rejects.toThrow(SnapshotHasChildrenError);
    expect((await Snapshot.open("s")).digest).toBe(second.digest);
    await Snapshot.remove("s", { force: true });
    expect(await names()).toEqual(["kid"]);
  });

  test("reports progress up to the amount of data", async () => {
    const seen = [];
    await makeSnapshot("s", { size: GiB, writes: [{ offset: 0, bytes: noise(10 * MiB) }] }, (builder) =>
      builder.onProgress((progress) => seen.push(progress)),
    );
    expect(seen.map(({ done }) => done / MiB)).toEqual([0, 4, 8, 10]);
    expect(seen.at(-1)).toEqual({ phase: "copying", done: 10 * MiB, total: 10 * MiB });
  });
});

test("a handle from list is read-only", async () => {
  await makeSnapshot("s");
  const [handle] = await Snapshot.list();
  for (const call of [() => handle.open(), () => handle.remove(), () => handle.saveTo(join(tempDir(), "a.tar"))]) {
    await expect(call()).rejects.toThrow(/read-only/);
  }
});

test("listDir finds snapshots that were never indexed, and reindex adds them", async () => {
  const folder = tempDir();
  await makeSnapshot("far", smallLayout(), (builder) => builder.destDir(folder));
  mkdirSync(join(folder, "notes"));
  writeFileSync(join(folder, "README"), "");
  useHome();
  expect((await Snapshot.listDir(folder)).map((snapshot) => snapshot.path)).toEqual([join(folder, "far")]);
  expect(await names()).toEqual([]);
  expect(await Snapshot.reindex(folder)).toBe(1);
  expect((await Snapshot.get("far")).reference).toBe(join(folder, "far"));
});

describe("archives", () => {
  test("carry a chain through streams", async () => {
    const base = await makeSnapshot("base");
    const head = await child("head", "base");
    useHome();
    const pipe = new PassThrough();
    const [, loaded] = await Promise.all([head.saveTo(pipe, { withParents: true }), Snapshot.load(pipe)]);
    expect(loaded).toMatchObject({ name: "head", digest: head.digest, parentDigest: base.digest });
    expect(await Snapshot.get(base.digest)).toMatchObject({
      name: "base",
      path: join(currentHome(), "snapshots/base"),
    });
  });

  test("are the same bytes to a file or a stream, from any copy of the snapshot", async () => {
    const layout = {
      size: 64 * MiB,
      writes: [{ offset: 8 * KiB, bytes: Buffer.concat([noise(9 * MiB), Buffer.alloc(MiB), noise(KiB)]) }],
    };
    const snapshot = await makeSnapshot("s", layout);
    const [first, second] = [join(tempDir(), "a.tar.zst"), join(tempDir(), "b.tar.zst")];
    await snapshot.saveTo(first);
    const pipe = new PassThrough();
    const [streamed] = await Promise.all([buffer(pipe), snapshot.saveTo(pipe)]);
    expect(streamed.equals(readFileSync(first))).toBe(true);

    useHome();
    const loaded = await Snapshot.load(createReadStream(first));
    writeFileSync(diskOf(loaded), readFileSync(diskOf(loaded)));
    expect(allocated(diskOf(loaded))).toBeGreaterThanOrEqual(64 * MiB);
    await loaded.saveTo(second);
    expect(readFileSync(second).equals(readFileSync(first))).toBe(true);
  });

  test("cost the data and not the size: 1 TiB holding 3 MB", async () => {
    const size = 1024 * GiB;
    const snapshot = await makeSnapshot("s", {
      size,
      writes: [0, size / 2, size - MiB].map((offset) => ({ offset, bytes: noise(MiB, offset) })),
    });
    const archive = join(tempDir(), "a.tar");
    await snapshot.saveTo(archive);
    useHome();
    const loaded = await (await Snapshot.load(archive)).open();
    expect(loaded.sizeBytes).toBe(BigInt(size));
    expect((await loaded.verify()).upper.kind).toBe("verified");
    expect(allocated(archive) + allocated(diskOf(loaded))).toBeLessThan(7 * MiB);
  });

  test("saves to streams that have stalled hold up no other work", async () => {
    const snapshot = await makeSnapshot("s", { size: GiB, writes: [{ offset: 0, bytes: noise(24 * MiB) }] });
    const controller = new AbortController();
    let stalled = 0;
    const saves = Array.from({ length: 6 }, () => {
      const stream = new Writable({ write: (chunk, _, done) => (chunk.length > 8192 ? void stalled++ : done()) });
      return snapshot.saveTo(stream, { plainTar: true, signal: controller.signal }).catch((error) => error.name);
    });
    await vi.waitFor(() => expect(stalled).toBe(saves.length), { timeout: 30_000 });
    expect((await (await makeSnapshot("other")).verify()).upper.kind).toBe("verified");
    controller.abort();
    expect(new Set(await Promise.all(saves))).toEqual(new Set(["AbortError"]));
  });

  test("twenty at once all finish, even piped into one another", async () => {
    const snapshots = await Promise.all(
      Array.from({ length: 20 }, (_, index) =>
        makeSnapshot(`s${index}`, { size: GiB, writes: [{ offset: 0, bytes: noise(5 * MiB, index) }] }),
      ),
    );
    useHome();
    const pipes = snapshots.map(() => new PassThrough());
    const saves = snapshots.map((snapshot, index) => snapshot.saveTo(pipes[index]));
    const loaded = await Promise.all(pipes.toReversed().map((pipe) => Snapshot.load(pipe)));
    await Promise.all(saves);
    expect(loaded.map((handle) => handle.digest).toReversed()).toEqual(snapshots.map((snapshot) => snapshot.digest));
  });
});
