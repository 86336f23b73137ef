import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../../../support/home.js";
import { listed, testStorage, using } from "../../../support/storages.js";

testStorage(() => join(tempDir(), "remote"));

test.each([
  { parent: "2770", folder: "2770", file: "640" },
  { parent: "2755", folder: "2750", file: "640" },
  { parent: "3775", folder: "3770", file: "640" },
  { parent: "777", folder: "700", file: "600" },
])("inside a folder of mode $parent, folders get $folder and files $file", async ({ parent, folder, file }) => {
  const top = tempDir();
  chmodSync(top, parent);
  await using(join(top, "team/remote"), async (storage) => {
    await Promise.all([storage.put("names/a.json", "a"), storage.putIfAbsent("names/b.json", "b")]);
  });
  const modeOf = (path: string) => (statSync(join(top, path)).mode & 0o7777).toString(8);
  expect(Object.fromEntries(readdirSync(top, { recursive: true }).map((path) => [path, modeOf(path)]))).toEqual({
    team: folder,
    "team/remote": folder,
    "team/remote/names": folder,
    "team/remote/names/a.json": file,
    "team/remote/names/b.json": file,
  });
});

test("what a dead writer left is never listed, and the next writer deletes it", async () => {
  const remote = tempDir();
  mkdirSync(join(remote, ".msbsnap-staging-dead"));
  writeFileSync(join(remote, ".msbsnap-staging-dead/0"), "half a pack");
  expect(await using(remote, (storage) => listed(storage, ""))).toEqual([]);
  await using(remote, (storage) => storage.put("layout.json", "{}"));
  expect(readdirSync(remote)).toEqual(["layout.json"]);
});

test("a pipe in place of an object is an error, not a wait", async () => {
  const remote = tempDir();
  execFileSync("mkfifo", [join(remote, "layout.json")]);
  await expect(using(remote, (storage) => storage.get("layout.json", 9))).rejects.toThrow("is not a regular file");
});
