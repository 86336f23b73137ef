import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkSnapshot, Snapshot } from "../../../src/sdk/index.js";
import { KiB, noise } from "../../support/disks.js";
import { fixture, tempDir } from "../../support/home.js";
import { layered } from "../../support/layered.js";
import { must } from "../../support/process.js";

const deltaPath = () => join(tempDir(), "delta.tar.zst");

test("a volume's files take blocks from the base's volumes, and a shared layer from its disk", async () => {
  const [odd, large] = [noise(5000, "odd"), noise(200 * KiB + 7, "large")];
  const base = await layered("base", { volume: [odd, large] });
  const volume = [Buffer.concat([noise(4 * KiB), large]), Buffer.alloc(0), odd];
  const head = await layered("head", { parent: base, shares: true, volume });
  const delta = deltaPath();
  await (await Snapshot.open(head.path)).saveTo(delta, { since: base.path });
  expect(statSync(delta).size).toBeLessThan(8 * KiB);

  await (await Snapshot.open(base.path)).saveTo(`${delta}.base`);
  await Snapshot.load(`${delta}.base`);
  const loaded = await Snapshot.load(delta);
  for (const folder of ["owned", "layers"])
    await must("diff", ["-r", join(head.path, folder), join(loaded.path, folder)]);
});

test("a delta with the volumes that msb captures is verified, and loads", async () => {
  const snapshot = await Snapshot.load(fixture("0.7.2-volumes.msb"));
  const delta = deltaPath();
  await (await snapshot.open()).saveTo(delta, { since: snapshot });
  expect((await checkSnapshot(delta)).status).toBe("verified");
  const loaded = await Snapshot.load(delta, tempDir());
  expect(loaded.digest).toBe(snapshot.digest);
  expect((await checkSnapshot(loaded.path)).status).toBe("verified");
});
