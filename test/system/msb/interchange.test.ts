// Both directions against the real msb binaries.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openDatabase } from "../../../src/os/sqlite.js";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { tryLock } from "../../../src/os/lock.js";
import { SandboxRunningError, Snapshot, UnsupportedError } from "../../../src/sdk/index.js";
import { anyLayout, diskOf, GiB, KiB, makeDisk, makeSnapshot, MiB, noise } from "../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage, msb, msbBinary, packImage, stoppedSandbox } from "../../support/msb.js";
import { cli, cliJson, must, run } from "../../support/process.js";

const lastLines = (output: string) => output.trim().split("\n").slice(-2);
const sameBytes = async (a: string, b: string) =>
  (await run("qemu-img", ["compare", "-f", "raw", "-F", "raw", a, b])).status === 0;
const vmdk = () =>
  readdirSync(join(currentHome(), "cache/vmdk")).map((name) =>
    readFileSync(join(currentHome(), "cache/vmdk", name), "utf8"),
  );

function setSandbox(assignment: string) {
  const database = openDatabase(join(currentHome(), "db/msb.db"));
  database.exec(`UPDATE sandbox SET ${assignment}`);
  database.close();
}

test("digests, roots and archives agree, for any layout and labels", async () => {
  const text = fc.string({ unit: "binary", maxLength: 6 }).filter((value) => !value.includes("\0"));
  const key = fc
    .oneof(fc.constantFrom("9", "10", "__proto__", "ﬁ", "😀"), text)
    .filter((value) => /^[^=]+$/.test(value));
  const disk = await stoppedSandbox("box");
  const home = currentHome();
  await fc.assert(
    fc.asyncProperty(anyLayout, fc.array(fc.tuple(key, text), { maxLength: 5 }), async (layout, labels) => {
      useHome(home);
      makeDisk(layout, disk);
      const flags = [
        "--from",
        "box",
        "--integrity",
        "--force",
        ...labels.map(([name, value]) => `--label=${name}=${value}`),
      ];
      const [theirDigest] = lastLines(await msb(["snapshot", "create", "theirs", ...flags]));
      const ours = await cliJson(["create", "ours", ...flags]);
      const theirs = await Snapshot.open("theirs");
      expect(theirs.digest).toBe(theirDigest);
      expect(ours.integrity).toEqual(theirs.toJSON().integrity);
      expect((await Snapshot.open("ours")).labels).toEqual(theirs.labels);

      const [fromUs, fromThem] = [join(tempDir(), "a.tar.zst"), join(tempDir(), "b.tar.zst")];
      await Snapshot.save("ours", fromUs);
      await msb(["snapshot", "save", "theirs", fromThem]);
      const [digest, path] = lastLines(await msb(["snapshot", "load", fromUs, tempDir()]));
      expect(digest).toBe(ours.digest);
      expect(await msb(["snapshot", "verify", path])).toContain(ours.integrity.digest);
      const loaded = await Snapshot.load(fromThem, tempDir());
      for (const copy of [loaded, { path }]) expect(readFileSync(diskOf(copy)).equals(readFileSync(disk))).toBe(true);
    }),
    { seed: 4, numRuns: 15 },
  );
});

test("extensions keep msb's digest", async () => {
  const { path } = await makeSnapshot("s");
  const extensions = '{"b":{"10":1.0,"9":[1e2,18446744073709551615,-0,0.000001,1e21,1.5e-7,1e16,"\\u00e9"]},"a":null}';
  const descriptor = join(path, "snapshot.json");
  writeFileSync(descriptor, readFileSync(descriptor, "utf8").replace('"extensions":{}', `"extensions":${extensions}`));
  expect(await msb(["snapshot", "inspect", path])).toContain((await Snapshot.open("s")).digest);
});

describe("a chain with its image", () => {
  async function chain() {
    await stoppedSandbox("box", { "data.bin": noise(12 * MiB) });
    const base = await cliJson(["create", "base", "--from", "box"]);
    const head = await cliJson(["create", "head", "--from", "box", "--parent", "base"]);
    return { base, head, archive: join(tempDir(), "chain.tar.zst") };
  }

  test.each(["0.6.18", "0.7.2"] as const)("of ours loads and verifies in msb %s", async (version) => {
    const { head, archive } = await chain();
    const theirVmdk = vmdk().map((text) => text.replaceAll(join(currentHome(), "cache"), ".."));
    await cliJson(["save", "head", archive, "--with-parents", "--with-image"]);
    useHome();
    const [, path] = lastLines(await msb(["snapshot", "load", archive], version));
    expect(await msb(["snapshot", "verify", path], version)).toContain(head.integrity.digest);
    expect(JSON.parse(await msb(["snapshot", "ls", "--format", "json"], version))).toHaveLength(2);
    expect(vmdk()).toEqual(theirVmdk);
  });

  test("of msb's loads here, with the VMDK that msb would write in this home", async () => {
    const { base, head, archive } = await chain();
    await msb(["snapshot", "reindex"]);
    await msb(["snapshot", "save", "head", archive, "--with-parents", "--with-image"]);
    const home = useHome();
    await loadTinyImage();
    const theirVmdk = vmdk();
    rmSync(home, { recursive: true });

    expect(await cliJson(["verify", archive])).toMatchObject([{ status: "verified" }]);
    expect(await cliJson(["load", archive])).toMatchObject({
      name: "head",
      digest: head.digest,
      parent_digest: base.digest,
    });
    expect(vmdk()).toEqual(theirVmdk);
    expect(await cliJson(["verify", "--all", "--strict"])).toHaveLength(2);
  });

  test("as a delta is refused by both versions of msb", async () => {
    const { archive } = await chain();
    await cliJson(["save", "head", archive, "--since", "base"]);
    for (const version of ["0.6.18", "0.7.2"] as const) {
      useHome();
      expect(await run(msbBinary(version), ["snapshot", "load", archive])).toMatchObject({
        status: 1,
        stderr: expect.stringContaining("msbsnap-delta.json"),
      });
    }
  });
});

test.each(["tiny", "tiny:1", "team/tiny:1", "localhost:5000/tiny", "example.test/a/b:c"])(
  "the image %s is found where msb caches it",
  async (reference) => {
    const layer = tempDir();
    writeFileSync(join(layer, "file"), "");
    await msb(["load", "-i", await packImage(reference, [layer])]);
    const [file] = readdirSync(join(currentHome(), "cache/manifests")).filter((name) => name.endsWith(".json"));
    const made = await cliJson(["create", "s", "--from-disk", makeDisk(), "--image", reference]);
    expect(made.image_manifest_digest).toBe(
      JSON.parse(readFileSync(join(currentHome(), "cache/manifests", file), "utf8")).manifest_digest,
    );
  },
);

test("GNU tar and msb read a long sparse map past 8 GiB", async () => {
  const writes = Array.from({ length: 300 }, (_, index) => ({
    offset: index * 40 * MiB,
    bytes: noise(5 * KiB, index),
  }));
  const snapshot = await makeSnapshot("s", { size: 13 * GiB, writes });
  const folder = tempDir();
  await snapshot.saveTo(join(folder, "a.tar.zst"));
  await must("tar", ["-xf", "a.tar.zst"], { cwd: folder });
  expect(await sameBytes(join(folder, "files", snapshot.digest.slice(7), "upper.ext4"), diskOf(snapshot))).toBe(true);
  useHome();
  expect(
    await msb(["snapshot", "verify", lastLines(await msb(["snapshot", "load", join(folder, "a.tar.zst")]))[1]]),
  ).toContain("verified");
});

test("list has msb's fields and values, and follows what msb does", async () => {
  await stoppedSandbox("box");
  await msb(["snapshot", "create", "near", "--from", "box"]);
  await msb(["snapshot", "create", "far", "--from", "box", "--dest-dir", tempDir()]);
  const withTime = (entries) => entries.map((entry) => ({ ...entry, created_at: Date.parse(entry.created_at) }));
  const theirs = JSON.parse(await msb(["snapshot", "ls", "--format", "json"]));
  expect(withTime(JSON.parse((await cli(["--info", "ls", "--format", "json"])).stdout))).toMatchObject(
    withTime(theirs),
  );
  await msb(["snapshot", "rm", "far"]);
  expect((await cliJson(["ls"])).map(({ name }) => name)).toEqual(["near"]);
});

describe("a sandbox", () => {
  const capture = () => Snapshot.builder("s").fromSandbox("box");
  const lockFile = () => join(currentHome(), "run/locks/26f8567f2569182294c3fa5b9f9cb227.lock");

  test("is captured exactly when asked, also after a crash, and holds its lock meanwhile", async () => {
    const disk = await stoppedSandbox("box", { "data.bin": noise(MiB) });
    setSandbox("status = 'Crashed'");
    const lockStatuses = new Set();
    const probe = () => spawnSync("flock", ["-n", lockFile(), "true"]).status;
    const snapshot = await capture()
      .exact()
      .onProgress(() => lockStatuses.add(probe()))
      .create();
    expect([...lockStatuses, probe()]).toEqual([1, 0]);
    expect(snapshot).toMatchObject({ sourceSandbox: "box", imageRef: IMAGE });
    expect(await sameBytes(disk, diskOf(snapshot))).toBe(true);
  });

  test("is refused while it runs, or while its lock is held", async () => {
    await stoppedSandbox("box");
    for (const status of ["Starting", "Running", "Draining", "Paused"]) {
      setSandbox(`status = '${status}'`);
      await expect(capture().create()).rejects.toThrow(SandboxRunningError);
    }
    setSandbox("status = 'Stopped'");
    const held = tryLock(lockFile());
    await expect(capture().create()).rejects.toThrow(SandboxRunningError);
    held?.release();
    expect(await Snapshot.list()).toEqual([]);
  });

  test("with a root disk in memory is refused", async () => {
    await stoppedSandbox("box", {}, ["--root-disk", "tmpfs"]);
    await expect(capture().create()).rejects.toThrow(UnsupportedError);
  });
});
