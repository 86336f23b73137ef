import { expect, onTestFinished, test, vi } from "vitest";
import { Runs } from "../../../src/pipeline/blocks/runs.js";
import { RemoteError } from "../../../src/remote/errors.js";
import { PackList } from "../../../src/remote/places.js";
import { Seeding } from "../../../src/remote/seeds.js";
import { makeDisk } from "../../support/disks.js";

test("a server that fails is not asked again for the next seed", async () => {
  const runs = new Runs();
  runs.append(0, 1, 0);
  const seeding = new Seeding(null, { runs, places: new PackList([{ digest: "sha256:0", size: 1, blocks: 1 }]) }, {});
  onTestFinished(() => seeding.close());
  const seed = {
    path: makeDisk(),
    readMap: vi.fn<() => Promise<null>>(() => Promise.reject(new RemoteError("It is silent", "Wait."))),
  };
  await expect(seeding.search([seed, seed])).rejects.toThrow(RemoteError);
  expect(seed.readMap).toHaveBeenCalledOnce();
});
