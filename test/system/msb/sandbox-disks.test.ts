import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { Snapshot } from "../../../src/sdk/index.js";
import { editJson } from "../../support/archives.js";
import { tempDir } from "../../support/home.js";
import { must } from "../../support/process.js";
import {
  expectSameDisk,
  msbCapture,
  newer,
  newSandbox,
  recordLaunch,
  restoredSandbox,
  sandboxFolder,
} from "../../support/sandboxes.js";

const expectCaptured = ({ path }: Snapshot, image: string) => expectSameDisk(path, image);

describe("a sandbox of msb 0.7", () => {
  const recordOf = (name: string) => join(sandboxFolder(name), "runtime/root-disk.json");
  const capture = (name: string) => Snapshot.builder("ours").fromSandbox(name).exact().force().create();
  const newestOf = (name: string) => JSON.parse(readFileSync(recordOf(name), "utf8")).layers.at(-1).path;
  const write = (image: string, ...commands: string[]) =>
    must("qemu-io", [...commands.flatMap((command) => ["-c", `write ${command}`]), image]);

  /** Restores a capture of `source` as `name`, and writes to it. Gives its layers, oldest first. */
  async function restore(source: string, name: string, ...writes: string[]) {
    const layers = await restoredSandbox(name, await msbCapture(name, source));
    await write(layers.at(-1) as string, ...writes);
    return layers;
  }

  const plain = () => newSandbox("box");

  async function threeLayers() {
    await plain();
    recordLaunch("two", await restore("box", "two", "-P 1 100M 1M"));
    return restore("two", "three", "-P 2 102401k 5k", "-z 102912k 128k", "-P 3 127M 1M");
  }

  it("is captured through its layers before its first launch, and after it", async () => {
    const layers = await threeLayers();
    expect(layers).toHaveLength(3);
    await expectCaptured(await capture("three"), layers[2]);
    recordLaunch("three", layers);
    await expectCaptured(await capture("three"), layers[2]);
  });

  it("is captured from where compacting and growing have moved its layers", async () => {
    recordLaunch("three", await threeLayers());
    for (const [at, change] of [["--compact"], ["--root-disk", "5G"]].entries()) {
      await newer("modify", "three", ...change);
      expect(newestOf("three")).toMatch(/runtime\/\.(compact|grow)-/);
      await write(newestOf("three"), `-P 4 ${110 + at}M 64k`);
      await expectCaptured(await capture("three"), newestOf("three"));
    }
  });

  it("is not captured from the stale upper.ext4 that growing leaves behind", async () => {
    const stale = await plain();
    recordLaunch("box", [stale]);
    await newer("modify", "box", "--root-disk", "256M");
    expect(newestOf("box")).not.toBe(stale);
    expect((await capture("box")).sizeBytes).toBe(256n << 20n);
    await expectCaptured(await Snapshot.open("ours"), newestOf("box"));
    rmSync(recordOf("box"));
    await expect(capture("box")).rejects.toThrow(/have been moved/);
  });

  it("gives a guest no way to have a file of the host captured, or a layer left out", async () => {
    const layers = await threeLayers();
    const [secret, runtime] = [join(tempDir(), "upper.ext4"), dirname(recordOf("three"))];
    writeFileSync(secret, "host secret");
    mkdirSync(join(runtime, ".grow-a"), { recursive: true });
    symlinkSync(secret, join(runtime, ".grow-a/upper.ext4"));
    symlinkSync(dirname(secret), join(runtime, ".grow-b"));
    const planted = join(runtime, ".grow-a/over.qcow2");
    await must("qemu-img", ["create", "-f", "qcow2", "-F", "raw", "-b", secret, planted]);

    const forgeries = [
      [secret],
      [`${sandboxFolder("three")}/../box/upper.ext4`],
      [join(sandboxFolder("box"), "upper.ext4")],
      [join(runtime, ".grow-a/upper.ext4")],
      [join(runtime, ".grow-b/upper.ext4")],
      [planted],
      layers.slice(0, 1),
      layers.slice(0, 2),
      [layers[0], layers[2]],
    ];
    const expectRefusal = () => expect(capture("three")).rejects.toMatchObject({ code: "unsupported" });
    for (const files of forgeries) {
      recordLaunch("three", files);
      await expectRefusal();
    }
    for (const change of [{ layout: "flat-root" }, { growth_target: 1 }]) {
      recordLaunch("three", layers);
      editJson(recordOf("three"), (record) => Object.assign(record, change));
      await expectRefusal();
    }
    rmSync(recordOf("three"));
    await must("mkfifo", [recordOf("three")]);
    await expectRefusal();
  });

  it("with one disk is captured whatever its guest has put in the record", async () => {
    const disk = await plain();
    recordLaunch("box", [join(tempDir(), "upper.ext4")]);
    await expectCaptured(await capture("box"), disk);
  });
});
