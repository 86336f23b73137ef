import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { compress } from "../../support/zstd.js";
import { MAX_SPARSE_RUNS } from "../../../src/archive/tar/format.js";
import { MAX_MEMBERS } from "../../../src/archive/tar/reader.js";
import { MAX_RUNS } from "../../../src/disk/qcow2.js";
import { editJson, EXPECTED, fileWith, installFixture, saved, sparseMember, tarOf } from "../../support/archives.js";
import { GiB, KiB, makeSnapshot, MiB, noise, writeAt } from "../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { BIN, must, run } from "../../support/process.js";

const PROMISED_MIB = 256;

/** Runs the CLI, and fails if it was ever over the promised resident size. */
async function bounded(...args: string[]) {
  const report = join(tempDir(), "peak");
  const result = await run("/usr/bin/time", ["-qf", "%M", "-o", report, process.execPath, BIN, ...args]);
  expect(Number(readFileSync(report, "utf8")) / KiB, `peak of ${args[0]}`).toBeLessThan(PROMISED_MIB);
  return result;
}

async function expectOverLimit(archive: Buffer, message: RegExp) {
  const { status, stderr } = await bounded("load", fileWith(compress(archive)));
  expect([status, stderr]).toEqual([1, expect.stringMatching(message)]);
  expect(readdirSync(currentHome())).toEqual([]);
}

let descriptor: { state: { upper: object } };
beforeEach(async () => {
  descriptor = JSON.parse(readFileSync(join((await makeSnapshot("model")).path, "snapshot.json"), "utf8"));
  useHome();
});

/** A snapshot's folder as a tar, with `count` runs of data, `apart` bytes from one to the next. */
async function fragmented(count: number, apart: number) {
  const size = count * apart;
  descriptor.state.upper = { file: "upper.ext4", size_bytes: size, integrity: null };
  const runs = Array.from({ length: count }, (_, index) => ({ offset: index * apart, length: 512 }));
  const rest = await tarOf([{ name: "s/snapshot.json", content: JSON.stringify(descriptor) }]);
  return Buffer.concat([sparseMember("s/upper.ext4", size, runs), rest]);
}

describe("within the limits", () => {
  it("reads the longest sparse map", async () => {
    const archive = fileWith(await fragmented(MAX_SPARSE_RUNS, KiB));
    expect(await bounded("verify", archive)).toMatchObject({ status: 5 });
  });

  it("loads and saves a disk of 131,072 runs", async () => {
    expect(await bounded("load", fileWith(await fragmented(1 << 17, 8 * KiB)))).toMatchObject({ status: 0 });
    expect(await bounded("save", "s", join(tempDir(), "out.tar.zst"))).toMatchObject({ status: 0 });
  });

  it("loads through the largest zstd window", async () => {
    const writes = [{ offset: 0, bytes: Buffer.alloc(200 * MiB, noise(MiB)) }];
    const plain = await saved(await makeSnapshot("big", { size: GiB, writes }), "big.tar");
    await must("zstd", ["-1", "--long=27", "--rm", plain]);
    useHome();
    expect(await bounded("load", `${plain}.zst`)).toMatchObject({ status: 0 });
  });

  it.each([
    ["0.5", /archive.json is not valid/],
    ['{"key":0.5}', /archive.json is not valid/],
    ["{}", /more than 400000 lists and objects/],
  ])("gets through the largest JSON files, made of %s", async (item, message) => {
    const filler = (bytes: number) => `[ ${`${item},`.repeat((bytes - 2 * KiB) / (item.length + 1))}0]`;
    const content = JSON.stringify(descriptor).replace('"extensions":{}', `"extensions":{"x":${filler(64 * KiB)}}`);
    const descriptors = Array.from({ length: 16 }, (_, index) => ({ name: `${index}/snapshot.json`, content }));
    const archive = await tarOf([...descriptors, { name: "archive.json", content: filler(4 * MiB) }]);
    expect((await bounded("load", fileWith(archive))).stderr).toMatch(message);
  });
});

describe("past the limits", () => {
  it("refuses a longer sparse map", async () => {
    await expectOverLimit(await fragmented(MAX_SPARSE_RUNS + 1, KiB), /sparse map has more than/);
  });

  it("refuses a longer sparse map in a pax header", async () => {
    const pax = { "GNU.sparse.size": "0", "GNU.sparse.map": "0,".repeat(15 * MiB) };
    await expectOverLimit(await tarOf([{ name: "upper.ext4", pax }]), /sparse map has more than/);
  });

  it("refuses too many members", async () => {
    const entries = Array.from({ length: MAX_MEMBERS + 1 }, (_, index) => ({ name: `${index}/group.json` }));
    await expectOverLimit(await tarOf(entries), /more than 20000 members/);
  });

  it.each([
    ["s/snapshot.json", /limit of 1 MiB/],
    ["archive.json", /larger than 4 MiB/],
    ["._huge", /32 MiB of tar metadata/],
  ])("refuses a huge %s by its header alone", async (name, message) => {
    const whole = await tarOf([{ name, content: Buffer.alloc(33 * MiB) }]);
    await expectOverLimit(whole.subarray(0, KiB), message);
  });

  it("refuses large extensions", async () => {
    const content = JSON.stringify({ ...descriptor, extensions: { x: Array(400_000).fill(0) } });
    await expectOverLimit(await tarOf([{ name: "s/snapshot.json", content }]), /limit of 64 KiB/);
  });

  it("refuses too much JSON in all", async () => {
    const content = Buffer.alloc(MiB, " ");
    const entries = Array.from({ length: 17 }, (_, index) => ({ name: `${index}/metadata.json`, content }));
    await expectOverLimit(await tarOf(entries), /more than 16 MiB/);
  });

  it("refuses a disk that is too large", async () => {
    await expectOverLimit(sparseMember("s/upper.ext4", 2 ** 46 + 1, []), /larger than 64 TiB/);
  });

  it("refuses zeros that never end", async () => {
    await expectOverLimit(Buffer.alloc(64 * MiB), /32 MiB of tar metadata/);
  });
});

describe("a qcow2 layer", () => {
  const FIXTURE = "0.7.2-two-layers.msb";

  /** A 0.7 snapshot whose top layer has `count` runs, all of one stored cluster of 512 bytes. */
  async function layered(count: number) {
    const folder = await installFixture(FIXTURE, "box");
    const layer = join(folder, "layers", `${EXPECTED[FIXTURE].snapshots[0].layers[1].layer_id}.qcow2`);
    const [tables, size] = [Math.ceil(count / 64), Math.ceil(count / 64) * 64 * 512];
    const header = readFileSync(layer).subarray(0, 512);
    header.writeUInt32BE(9, 20);
    header.writeBigUInt64BE(BigInt(size), 24);
    header.writeUInt32BE(tables, 36);
    header.writeBigUInt64BE(1024n, 40);
    const [l1, l2] = [Buffer.alloc(tables * 8), Buffer.alloc(tables * 512)];
    for (let table = 0; table < tables; table++) l1.writeUInt32BE(MiB + table * 512, table * 8 + 4);
    for (let entry = 0; entry < count; entry++) l2.writeUInt32BE(512, entry * 8 + 4);
    writeFileSync(layer, Buffer.concat([header, noise(512), l1]));
    writeAt(layer, MiB, l2);
    editJson(join(folder, "snapshot.json"), ({ state }) => {
      state.virtual_size = state.layers[1].virtual_size = size;
      state.layers[1].payload.integrity = null;
    });
    return folder;
  }

  it("is flattened with 65,536 runs, and refused with more than the limit", async () => {
    const out = join(tempDir(), "out.tar.zst");
    expect(await bounded("save", await layered(1 << 16), out, "--msb", "0.6")).toMatchObject({ status: 0 });
    useHome();
    expect((await bounded("save", await layered(MAX_RUNS + 1), out, "--msb", "0.6")).stderr).toMatch(
      /runs of clusters/,
    );
  });
});

it("stays within the bound on a machine with many cores", async () => {
  const preload = join(tempDir(), "cores.cjs");
  writeFileSync(preload, 'require("node:os").availableParallelism = () => 64;');
  const writes = Array.from({ length: 10 }, (_, index) => ({
    offset: index * 64 * MiB,
    bytes: noise(64 * MiB, index),
  }));
  await makeSnapshot("large", { size: GiB, writes });
  const [archive, remote] = [join(tempDir(), "large.tar.zst"), tempDir()];
  vi.stubEnv("NODE_OPTIONS", `--require ${preload}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect((await bounded("push", "large", remote)).status).toBe(0);
  expect((await bounded("save", "large", archive)).status).toBe(0);
  expect((await bounded("save", "large", "/dev/null")).status).toBe(0);
  for (const args of [
    ["load", archive],
    ["pull", remote, "large"],
  ]) {
    useHome();
    expect((await bounded(...args)).status).toBe(0);
  }
});
