import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { Snapshot } from "../../../src/sdk/index.js";
import { expectRefused, extracted, saved } from "../../support/archives.js";
import { allocated, diskOf, KiB, makeSnapshot, sha256File } from "../../support/disks.js";
import { tempDir, useHome } from "../../support/home.js";
import { cli, must } from "../../support/process.js";

/** Runs a shell pipeline in `cwd`, and gives the file that its output went to. */
async function outputOf(pipeline: string, cwd: string) {
  const path = join(tempDir(), "archive");
  await must("bash", ["-o", "pipefail", "-c", `(${pipeline}) > "$0"`, path], { cwd });
  return path;
}

describe.each([
  ["an unpacked archive", async (snapshot: Snapshot) => extracted(await saved(snapshot))],
  ["a snapshot's folder", async (snapshot: Snapshot) => dirname(snapshot.path)],
])("%s", (_, folderOf) => {
  it.each([
    "bsdtar -cf - *",
    "bsdtar -czf - .",
    "bsdtar --format=pax --zstd -cf - .",
    "bsdtar --format=gnutar -cf - *",
    "bsdtar --format=ustar -cf - *",
    "tar -Sc * | gzip -9",
    "tar -Sc * | zstd --long",
    "tar -Sc * | zstd -19 --check",
    "tar -c * | pzstd -1 -p2",
  ])("loads after %s", async (pipeline) => {
    const snapshot = await makeSnapshot("base");
    const archive = await outputOf(pipeline, await folderOf(snapshot));
    useHome();
    const loaded = await Snapshot.load(archive);
    expect([loaded.name, loaded.digest]).toEqual(["base", snapshot.digest]);
    expect(sha256File(diskOf(loaded))).toBe(sha256File(diskOf(snapshot)));
    expect(allocated(diskOf(loaded))).toBeLessThan(200 * KiB);
  });
});

describe("a zstd window over the limit", () => {
  it("is refused with the way to allow it", async () => {
    const snapshot = await makeSnapshot("base");
    const archive = await outputOf("tar -Sc base | zstd --long=31", dirname(snapshot.path));
    await expectRefused(archive, /limit of 128 MiB.*maxWindowLog.*31/, "limit_exceeded");
    expect((await cli(["load", archive, "--max-window-log", "31"])).stdout).toContain(snapshot.digest);
  });
});
