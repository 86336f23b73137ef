import { execFileSync, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Snapshot, SourceChangedError } from "../../../../src/sdk/index.js";
import { diskOf, PINNED_IMAGE } from "../../../support/disks.js";
import { tempDir } from "../../../support/home.js";
import { must } from "../../../support/process.js";

const WRITER = `
import mmap, os, sys
view = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)
for line in sys.stdin:
    view[0] = (view[0] + 1) % 256
    open(line.strip(), "w").close()
`;

test("a disk that changes through a mapping, with no trace in its times, is not captured", async () => {
  const source = join(tempDir(), "source");
  writeFileSync(source, Buffer.alloc(1 << 20, "data"));
  const writer = spawn("python3", ["-c", WRITER, source]);
  onTestFinished(() => void writer.stdin.end());
  const write = () => {
    const done = join(tempDir(), "done");
    writer.stdin.write(`${done}\n`);
    execFileSync("sh", ["-c", 'until [ -e "$0" ]; do sleep 0.01; done', done], { timeout: 30_000 });
  };
  // Only the first write to a page moves the file's time.
  write();
  const builder = () => Snapshot.builder("it").fromDisk(source, PINNED_IMAGE).exact();
  const meddled = builder().onProgress(({ phase, done }) => phase === "copying" && done > 0 && write());
  await expect(meddled.create()).rejects.toThrow(SourceChangedError);
  // A writer that only holds it open is no obstacle.
  await must("cmp", [source, diskOf(await builder().create())]);
});
