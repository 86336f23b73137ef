import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Snapshot } from "../../../src/sdk/index.js";
import { diskOf, KiB, makeSnapshot, MiB, noise, sha256File } from "../../support/disks.js";
import { tempDir, useHome } from "../../support/home.js";
import { must } from "../../support/process.js";

test("with reflinks, a loaded delta shares the blocks that stayed in place, and gets those that moved", async () => {
  const [image, folder] = [join(tempDir(), "xfs"), tempDir()];
  await must("truncate", ["-s", "320M", image]);
  await must("mkfs.xfs", ["-q", "-m", "reflink=1", image]);
  await must("mount", ["-o", "loop", image, folder]);
  onTestFinished(() => must("umount", ["--lazy", folder]));
  useHome(folder);
  const [steady, a, b] = [noise(2 * MiB), noise(64 * KiB, "a"), noise(64 * KiB, "b")];
  const laidOut = (...parts: Buffer[]) => ({ size: 8 * MiB, writes: [{ offset: 0, bytes: Buffer.concat(parts) }] });
  const base = await makeSnapshot("base", laidOut(steady, a, b, a));
  const head = await makeSnapshot("head", laidOut(steady, b, a));
  const [delta, expected] = [join(tempDir(), "delta.tar.zst"), sha256File(diskOf(head))];
  await head.saveTo(delta, { since: base });
  await Snapshot.remove("head");

  const loaded = diskOf(await Snapshot.load(delta));
  expect(sha256File(loaded)).toBe(expected);
  expect(await must("filefrag", ["-v", loaded])).toMatch(/ 0\.\. +511:.*shared/);
});
