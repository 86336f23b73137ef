// The tests run as root, as a command under sudo does.
import { chownSync, existsSync, linkSync, mkdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tryLock } from "../../../src/os/lock.js";
import { handOver, registerHome } from "../../../src/os/owner.js";
import { Snapshot } from "../../../src/sdk/index.js";
import { saved } from "../../support/archives.js";
import { makeDisk, makeSnapshot } from "../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { IMAGE, loadTinyImage } from "../../support/msb.js";
import { cliJson, must } from "../../support/process.js";
import { asUser, USER } from "../../support/users.js";

function usersFolder() {
  const folder = tempDir();
  chownSync(folder, USER, USER);
  return folder;
}

test("all that root makes in a user's home belongs to that user", async () => {
  await loadTinyImage();
  const image = await Snapshot.builder("loaded").fromDisk(makeDisk(), IMAGE).recordIntegrity().create();
  const archive = await saved(image, "a.tar.zst", { withImage: true });

  const folder = usersFolder();
  useHome(join(folder, "not/there/yet"));
  await makeSnapshot("made");
  await makeSnapshot("made", undefined, (builder) => builder.force());
  await makeSnapshot("apart", undefined, (builder) => builder.destDir(join(currentHome(), "apart")));
  await cliJson(["load", archive]);
  await cliJson(["list"]);
  await cliJson(["workspace", "add", "w", "--repo", "/a/b"]);
  tryLock(join(currentHome(), "msbsnap/builds/one.lock"))?.release();

  expect(await must("find", [folder, "!", "-uid", `${USER}`, "-o", "!", "-gid", `${USER}`])).toBe("");
  mkdirSync(join(currentHome(), "snapshots/lost+found"), 0o700);
  expect(await asUser(["verify", "--all"])).toMatchObject({ status: 0 });
  expect(await asUser(["remove", "made", "loaded", "apart"])).toMatchObject({ status: 0 });
});

test("root's archive in that user's other folders stays root's", async () => {
  useHome(usersFolder());
  const archive = join(usersFolder(), "a.tar.zst");
  await Snapshot.save(await makeSnapshot("s"), archive);
  expect(statSync(archive).uid).toBe(0);
});

test("no link in the home has root give away, or make, a file elsewhere", () => {
  const [home, elsewhere] = [usersFolder(), tempDir()];
  registerHome([home]);
  const [secret, linked, made] = [join(elsewhere, "secret"), join(elsewhere, "linked"), join(home, "made")];
  for (const file of [secret, linked]) writeFileSync(file, "");
  mkdirSync(made);
  symlinkSync(secret, join(made, "file"));
  symlinkSync(elsewhere, join(made, "folder"));
  symlinkSync(join(elsewhere, "new"), join(made, "lock"));
  linkSync(linked, join(made, "hard"));

  for (const path of ["", "file", "folder", "folder/secret", "hard"]) handOver(join(made, path));
  expect([made, elsewhere, secret, linked].map((path) => statSync(path).uid)).toEqual([USER, 0, 0, 0]);
  expect(() => tryLock(join(made, "lock"))).toThrow("ELOOP");
  expect(existsSync(join(elsewhere, "new"))).toBe(false);
});
