import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Worker } from "node:worker_threads";
import { expect, test } from "vitest";
import { checkSnapshot, type OperationOptions, Snapshot } from "../../../src/sdk/index.js";
import { makeDisk, MiB, noise, PINNED_IMAGE } from "../../support/disks.js";
import { currentHome, tempDir } from "../../support/home.js";

const workers: Worker[] = [];
process.on("worker", (worker) => workers.push(worker));

const disk = makeDisk({ size: 96 * MiB, writes: [{ offset: 0, bytes: noise(96 * MiB) }] });

function create(name: string, { onProgress = () => {} }: OperationOptions = {}) {
  return Snapshot.builder(name).fromDisk(disk, PINNED_IMAGE).recordIntegrity().onProgress(onProgress).create();
}

test("when its threads are killed, a call rejects and leaves nothing, and the next one works", async () => {
  const folder = tempDir();
  const archive = join(folder, "s.tar.zst");
  // The index is only a cache.
  const files = () =>
    [currentHome(), folder]
      .flatMap((each) => readdirSync(each, { recursive: true }).map(String))
      .filter((name) => !/^msbsnap(\/index.*)?$/.test(name));
  const calls: Array<(options: OperationOptions) => Promise<unknown>> = [
    (options) => create("s", options),
    (options) => Snapshot.save("s", archive, options),
    (options) => checkSnapshot(archive, options),
    (options) => Snapshot.load(archive, join(folder, "loaded"), options),
  ];
  for (const call of calls) {
    const before = files();
    const killing = call({
      onProgress({ done }) {
        if (done > 0) for (const worker of workers.splice(0)) void worker.terminate();
      },
    });
    await expect(killing).rejects.toMatchObject({
      code: "storage",
      message: expect.stringContaining("thread stopped"),
    });
    expect(files()).toEqual(before);
    await call({});
  }
  expect((await checkSnapshot(join(folder, "loaded/s"))).status).toBe("verified");
});
