import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Writable } from "node:stream";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { inTurn, LARGE_BYTES } from "../../../../src/archive/queue.js";
import { foreignFiles, readArtifact } from "../../../../src/artifact/directory.js";
import { withLock } from "../../../../src/os/lock.js";
import { checkSnapshot, type OperationOptions, Snapshot } from "../../../../src/sdk/index.js";
import { fileWith, saved } from "../../../support/archives.js";
import { diskOf, KiB, makeDisk, makeSnapshot, MiB, noise, PINNED_IMAGE, sha256File } from "../../../support/disks.js";
import { leftovers, startOperator } from "../../../support/faults.js";
import { currentHome, tempDir, useHome } from "../../../support/home.js";
import { BIN } from "../../../support/process.js";

vi.mock("../../../../src/archive/queue.js", { spy: true });

const large = { size: 24 * MiB, writes: [{ offset: 0, bytes: noise(24 * MiB) }] };

/** Counts only folders with work in them: an empty one may not be locked yet. */
const staged = (folder: string) =>
  leftovers(folder).filter((path) => readdirSync(join(folder, path)).length > 0).length;
const untilStaged = (folder: string, count = 1) =>
  vi.waitFor(() => expect(staged(folder)).toBe(count), { timeout: 50_000, interval: 20 });

const startCli = (...args: string[]) => startNode(BIN, ...args);

function startNode(...args: string[]) {
  const child = spawn(process.execPath, args, { stdio: ["pipe", "ignore", "inherit"] });
  child.stdin.on("error", () => {});
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, exit: once(child, "exit") };
}

/** A module that holds a process from when it makes a new file until `signal` comes. */
const holdUntil = (signal: string) =>
  `const files = require("node:fs/promises"), { open } = files;
  files.open = async (path, flags, mode) => {
    if (flags !== "wx") return open(path, flags, mode);
    const [signalled, alive] = [require("node:events").once(process, "${signal}"), setInterval(() => {}, 1000)];
    const [file] = await Promise.all([open(path, flags, mode), signalled]);
    clearInterval(alive);
    return file;
  };`;

/** A load that has had half of its archive, and waits for the rest. */
async function stalledLoad(archive: Buffer) {
  const earlier = staged(currentHome());
  const { child, exit } = startCli("load", "-");
  child.stdin.write(archive.subarray(0, 64 * KiB));
  await untilStaged(currentHome(), earlier + 1);
  return { child, exit, finish: () => child.stdin.end(archive.subarray(64 * KiB)) };
}

async function archiveFromElsewhere() {
  const archive = readFileSync(await saved(await makeSnapshot("base"), "base.tar"));
  useHome();
  return archive;
}

describe("an aborted signal", () => {
  const reason = new Error("enough");

  it.each([0, 1])("stops each operation once %i bytes are done, and leaves nothing", async (bytes) => {
    const [snapshot, out] = [await makeSnapshot("base", large), tempDir()];
    const archive = await saved(snapshot);
    const operations: Array<(options: OperationOptions) => Promise<unknown>> = [
      (options) => Snapshot.builder("base").fromDisk(diskOf(snapshot), PINNED_IMAGE).force().create(options),
      (options) => snapshot.saveTo(join(out, "new/out.tar.zst"), options),
      (options) => Snapshot.load(archive, out, options),
      (options) => snapshot.verify(options),
      (options) => checkSnapshot(archive, options),
    ];
    for (const operation of operations) {
      const controller = new AbortController();
      const onProgress = ({ done }: { done: number }) => done >= bytes && controller.abort(reason);
      await expect(operation({ signal: controller.signal, onProgress })).rejects.toBe(reason);
      expect([readdirSync(out), leftovers(currentHome())]).toEqual([[], []]);
    }
    expect((await checkSnapshot("base")).snapshot.digest).toBe(snapshot.digest);
  });

  it("ends a wait for a stream that has stalled", async () => {
    const snapshot = await makeSnapshot("base");
    const input = new PassThrough();
    input.write(readFileSync(await saved(snapshot, "base.tar")).subarray(0, 64 * KiB));
    const timedOut = { name: "TimeoutError" };
    await expect(Snapshot.load(input, tempDir(), { signal: AbortSignal.timeout(200) })).rejects.toMatchObject(timedOut);
    const output = new Writable({ write() {} });
    await expect(snapshot.saveTo(output, { signal: AbortSignal.timeout(200) })).rejects.toMatchObject(timedOut);
    expect([input.destroyed, output.destroyed]).toEqual([true, true]);
  });

  it("ends a removal's wait for the store", async () => {
    await makeSnapshot("base");
    const remove = () => Snapshot.remove("base", { signal: AbortSignal.timeout(100) });
    await expect(withLock(currentHome(), remove, { folder: true })).rejects.toMatchObject({ name: "TimeoutError" });
    expect(await Snapshot.list()).toHaveLength(1);
  });

  it("ends a wait behind another save", async () => {
    const snapshot = await makeSnapshot("base", large);
    const controller = new AbortController();
    const outcome = vi.fn<(result: unknown) => void>();
    const waitBehind = async () => {
      vi.mocked(inTurn).mockClear();
      saved(snapshot, "next.tar.zst", { signal: controller.signal }).then(outcome, outcome);
      await vi.waitFor(() => expect(inTurn).toHaveBeenCalled(), { timeout: 50_000, interval: 5 });
      controller.abort(reason);
      await vi.waitFor(() => expect(outcome).toHaveBeenCalledWith(reason), { timeout: 10_000, interval: 5 });
    };
    // The turn is held until the save has given up, so only the abort can end its wait.
    await inTurn("writing", LARGE_BYTES, undefined, waitBehind);
    expect((await checkSnapshot(await saved(snapshot))).status).toBe("verified");
  });
});

describe.each(["SIGINT", "SIGTERM"] as const)("%s", (signal) => {
  it("cleans up a load", async () => {
    const { child, exit } = await stalledLoad(await archiveFromElsewhere());
    child.kill(signal);
    expect([await exit, readdirSync(currentHome())]).toEqual([[null, signal], []]);
  });

  it("cleans up a save, and keeps the older archive", async () => {
    const archive = await saved(await makeSnapshot("older"));
    const before = sha256File(archive);
    await makeSnapshot("base");
    const { child, exit } = startNode(
      "--require",
      fileWith(holdUntil(signal), "hold.cjs"),
      BIN,
      "save",
      "base",
      archive,
    );
    await untilStaged(join(archive, ".."));
    child.kill(signal);
    expect([await exit, leftovers(join(archive, "..")), sha256File(archive)]).toEqual([[null, signal], [], before]);
  });

  it("cleans up a forced create that waits for the store, and keeps the old snapshot", async () => {
    const { digest } = await makeSnapshot("base");
    const interrupt = async () => {
      const { child, exit } = startCli("create", "base", "-f", "--from-disk", makeDisk(), "--image", PINNED_IMAGE);
      await untilStaged(currentHome());
      child.kill(signal);
      return exit;
    };
    expect(await withLock(currentHome(), interrupt, { folder: true })).toEqual([null, signal]);
    expect([leftovers(currentHome()), (await Snapshot.open("base")).digest]).toEqual([[], digest]);
  });
});

describe("a later run", () => {
  it("reclaims what a killed process left, and spares one that is only slow", async () => {
    const archive = await archiveFromElsewhere();
    const slow = await stalledLoad(archive);
    const slowWork = leftovers(currentHome());
    slow.child.kill("SIGSTOP");
    for (const laterRun of [() => makeSnapshot("next"), () => Snapshot.reindex()]) {
      const killed = await stalledLoad(archive);
      killed.child.kill("SIGKILL");
      await killed.exit;
      await laterRun();
      expect(leftovers(currentHome())).toEqual(slowWork);
    }
    slow.child.kill("SIGCONT");
    slow.finish();
    expect([await slow.exit, (await checkSnapshot("base")).status]).toEqual([[0, null], "verified"]);
  });
});

it("finds no foreign files in a snapshot that was removed after it was seen", async () => {
  const seen = readArtifact((await makeSnapshot("s")).path);
  await Snapshot.remove("s");
  expect(foreignFiles(seen)).toEqual([]);
});

describe("16 processes on one home", () => {
  it("have one winner for each name, and never make or see a bad snapshot", { timeout: 300_000 }, async () => {
    const operators = Array.from({ length: 16 }, startOperator);
    onTestFinished(() => operators.forEach((operator) => operator.stop()));
    const layouts = operators.map((_, seed) => ({ size: 256 * KiB, writes: [{ offset: 0, bytes: noise(KiB, seed) }] }));
    const disks = layouts.map((layout) => makeDisk(layout));
    const archives: string[] = [];
    for (const layout of layouts) archives.push(await saved(await makeSnapshot("s", layout, (it) => it.force())));
    const out = tempDir();
    useHome();
    const create = (index: number) =>
      ({ operation: "create", name: "s", disk: disks[index], image: PINNED_IMAGE }) as const;
    const load = (index: number) => ({ operation: "load", archive: archives[index] }) as const;

    for (let round = 0; round < 4; round++) {
      const outcomes = await Promise.all(
        operators.map((each, at) => each.ask((at + round) % 4 ? create(at) : load(at))),
      );
      const codes = outcomes.map(({ code }) => code);
      expect(codes.toSorted()).toEqual(["done", ...Array(15).fill("snapshot_already_exists")]);
      expect(sha256File(diskOf(await Snapshot.open("s")))).toBe(sha256File(disks[codes.indexOf("done")]));
      const removals = await Promise.all(operators.map((each) => each.ask({ operation: "remove", name: "s" })));
      expect(removals.map(({ code }) => code).toSorted()).toEqual(["done", ...Array(15).fill("snapshot_not_found")]);
    }

    const mixed = operators.map(async (operator, index) => {
      const requests = [
        create(index),
        { operation: "verify", name: "s" },
        { ...load(index), force: true },
        { operation: "save", name: "s", archive: join(out, `${index % 4}.tar.zst`) },
        { operation: "list" },
        { ...create(index), force: true },
        { operation: "remove", name: "s" },
      ] as const;
      const outcomes = [];
      for (let step = 0; step < 28; step++)
        outcomes.push(await operator.ask(requests[(index + step) % requests.length]));
      return outcomes;
    });
    const fair = ["done", "snapshot_already_exists", "snapshot_not_found"];
    expect((await Promise.all(mixed)).flat().filter(({ code }) => !fair.includes(code))).toEqual([]);
    const results = [...(await Snapshot.list()), ...readdirSync(out).map((name) => join(out, name))];
    expect(results.length).toBeGreaterThan(0);
    for (const result of results) expect((await checkSnapshot(result)).status).toBe("verified");
    expect(leftovers(currentHome())).toEqual([]);
  });
});
