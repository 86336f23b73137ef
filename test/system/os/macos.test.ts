// Runs the macOS branches on Linux, behind a shim. That checks our side of Apple's manuals, and is no run on a Mac.
import { chmodSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { allocated, KiB, makeDisk, MiB, noise, PINNED_IMAGE, sha256File } from "../../support/disks.js";
import { currentHome, ROOT, tempDir, useHome } from "../../support/home.js";
import { debugfs, makeDisk as makeExt4 } from "../../support/mounted.js";
import { cli, cliJson } from "../../support/process.js";
import { compileShim } from "../../support/shims.js";

const SHIM = join(ROOT, "test/support/macos");
let library: string;
beforeAll(async () => {
  library = await compileShim(readFileSync(join(SHIM, "system.c"), "utf8"));
});

/** Gives a count of the calls of one kind that the command made, on one file if that is named. */
async function onMac(args: string[], env = {}) {
  const log = join(tempDir(), "calls");
  const shim = { LD_PRELOAD: library, NODE_OPTIONS: `--require ${SHIM}/platform.cjs`, UV_USE_IO_URING: "0" };
  const result = await cli(args, { env: { ...shim, CALL_LOG: log, ...env } });
  expect(result.status, result.stderr).toBe(0);
  const calls = (call: string, file?: string) =>
    readFileSync(log, "utf8")
      .split("\n")
      .filter((line) => (file ? line === `${call} ${statSync(file).ino}` : line.startsWith(call))).length;
  return { calls, stdout: result.stdout };
}

const creating = (disk: string, ...flags: string[]) => [
  "create",
  "s",
  "--from-disk",
  disk,
  "--image",
  PINNED_IMAGE,
  ...flags,
];
const stored = () => join(currentHome(), "snapshots/s/upper.ext4");

describe.each([
  ["data", [{ offset: 9 * MiB - 5000, bytes: noise(5077, "end") }], 9 * MiB + 77],
  ["a hole", [], 9 * MiB + 512],
])("a disk that ends in %s", (_, last, size) => {
  const writes = [
    { offset: 0, bytes: noise(20 * KiB) },
    { offset: MiB, bytes: Buffer.alloc(MiB) },
    { offset: 5 * MiB + 100, bytes: noise(100 * KiB, 2) },
  ];
  const disk = makeDisk({ size, writes: [...writes, ...last] });
  chmodSync(disk, 0o444);

  test("is cloned, saved and loaded, with its holes and one flush", async () => {
    const expectStored = ({ calls }: Awaited<ReturnType<typeof onMac>>) => {
      expect(sha256File(stored())).toBe(sha256File(disk));
      expect(allocated(stored())).toBeLessThan(200 * KiB);
      expect(statSync(stored()).mode & 0o777).toBe(0o600);
      expect(calls("flush", stored())).toBe(1);
    };
    const created = await onMac(creating(disk, "--integrity"));
    expect(created.calls("clone", stored())).toBe(1);
    expectStored(created);

    const archive = join(tempDir(), "s.tar.zst");
    expect((await onMac(["save", "s", archive])).calls("flush", archive)).toBe(1);
    useHome();
    expectStored(await onMac(["load", archive]));
    await onMac(["verify", "s"]);
  });

  test("is copied where there are no clones and no holes", async () => {
    await onMac(creating(disk), { NOT_APFS: "1" });
    expect(sha256File(stored())).toBe(sha256File(disk));
  });
});

test("a clone loses its deleted data, also in parts of a block", async () => {
  const disk = await makeExt4(["-b", "2048"], 16);
  const [kept, secret] = [noise(1500), Buffer.from("DELETED-MARKER".repeat(1000))].map((bytes) =>
    makeDisk({ size: bytes.length, writes: [{ offset: 0, bytes }] }),
  );
  await debugfs(disk, `write ${kept} a`, `write ${secret} b`, `write ${kept} c`, `write ${secret} d`, "rm b", "rm d");
  await cliJson(creating(disk));
  const onLinux = sha256File(stored());
  const { calls } = await onMac(creating(disk, "--force"));
  expect([calls("clone", stored()), calls("swap")]).toEqual([1, 1]);
  expect([disk, stored()].map((file) => readFileSync(file).includes("DELETED-MARKER"))).toEqual([true, false]);
  expect(sha256File(stored())).toBe(onLinux);
});

test("doctor tells APFS from a filesystem that lacks its calls", async () => {
  const statuses = async (env: object) => {
    const { checks } = JSON.parse((await onMac(["doctor", "--json"], env)).stdout);
    return checks.filter(({ status }) => status !== "ok").map(({ name, status }) => `${name} ${status}`);
  };
  expect(await statuses({})).toEqual([]);
  expect(await statuses({ NOT_APFS: "1" })).toEqual(["holes limited", "clones limited", "swaps limited"]);
});
