import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { checkSnapshot, Snapshot } from "../../../src/sdk/index.js";
import { saved } from "../../support/archives.js";
import { diskOf, makeDisk, makeSnapshot, MiB, noise, PINNED_IMAGE } from "../../support/disks.js";
import { leftovers } from "../../support/faults.js";
import { tempDir, useHome } from "../../support/home.js";
import { crash, makeDisk as makeFilesystem, mounted } from "../../support/mounted.js";
import { cli, must } from "../../support/process.js";

const ON_FILESYSTEM = {
  ext4: async (use: (folder: string) => Promise<void>) => mounted(await makeFilesystem(["-m0"], 16), use),
  async tmpfs(use: (folder: string) => Promise<void>) {
    const point = tempDir();
    await must("mount", ["-t", "tmpfs", "-o", "size=8m", "tmpfs", point]);
    await use(point).finally(() => must("umount", [point]));
  },
};

describe.each(Object.entries(ON_FILESYSTEM))("a full %s", (_, onFilesystem) => {
  it("fails each write cleanly, keeps what was there, and still lets a snapshot be removed", async () => {
    const large = await makeSnapshot("s", { size: 64 * MiB, writes: [{ offset: 0, bytes: noise(20 * MiB) }] });
    const incoming = await saved(large);
    await onFilesystem(async (folder) => {
      useHome(join(folder, "home"));
      const [old, archive, filler] = [await makeSnapshot("s"), join(folder, "s.tar.zst"), join(folder, "filler")];
      await old.saveTo(archive);
      const commands = [
        ["create", "s", "--force", "--from-disk", diskOf(large), "--image", PINNED_IMAGE],
        ["save", large.path, archive],
        ["load", incoming, "--force"],
      ];
      const expectEachFails = async () => {
        for (const command of commands) {
          const { status, stderr } = await cli(command);
          expect([status, stderr]).toEqual([1, expect.stringMatching(/^error: ENOSPC.*Free some space.*\n$/)]);
          expect(leftovers(folder)).toEqual([]);
          for (const subject of ["s", archive]) await checkSnapshot(subject, { expect: old.digest });
        }
      };
      // It fills midway, and then it is full from the start.
      await expectEachFails();
      expect(() => writeFileSync(filler, Buffer.alloc(32 * MiB))).toThrow(/ENOSPC/);
      await expectEachFails();

      expect((await Snapshot.list()).map((each) => each.digest)).toEqual([old.digest]);
      await Snapshot.remove("s");
      expect(readdirSync(join(folder, "home/snapshots"))).toEqual([]);
      rmSync(filler);
      expect((await Snapshot.load(archive)).digest).toBe(old.digest);
    });
  });
});

describe("a power cut", () => {
  it("loses nothing that an operation has reported as done", async () => {
    const [filesystem, incoming] = [await makeFilesystem(), await saved(await makeSnapshot("loaded"))];
    const operations: Array<(folder: string) => Promise<[string, { digest: string } | null]>> = [
      async () => ["s", await makeSnapshot("s")],
      async () => [
        "s",
        await Snapshot.builder("s").fromDisk(makeDisk(), PINNED_IMAGE).recordIntegrity().force().create(),
      ],
      async () => ["loaded", await Snapshot.load(incoming)],
      async (folder) => (await Snapshot.save("s", join(folder, "s.tar")), ["../s.tar", await Snapshot.open("s")]),
      async () => (await Snapshot.remove("s"), ["s", null]),
    ];
    for (const operation of operations) {
      const [name, result] = await mounted(filesystem, async (folder) => {
        useHome(folder);
        return operation(folder).finally(() => crash(folder));
      });
      const found = await mounted(filesystem, (folder) =>
        checkSnapshot(join(useHome(folder), "snapshots", name)).then(
          ({ snapshot }) => snapshot.digest,
          (error) => error.code,
        ),
      );
      expect(found).toBe(result?.digest ?? "snapshot_not_found");
    }
  });
});
