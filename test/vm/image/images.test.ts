import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitImage, Snapshot } from "../../../src/sdk/index.js";
import { tempDir, useHome } from "../../support/home.js";
import { IMAGE, msb, packImage, stoppedSandbox } from "../../support/msb.js";
import { busyboxRoot } from "../../support/vm.js";

const OFFLINE = ["--pull", "never", "--no-net"];
const newer = (...args: string[]) => msb(args, "0.7.2");

test("a snapshot boots after its image's tag has moved, and so does the image that commit makes of it", async () => {
  await msb(["load", "-i", await packImage(IMAGE, [await busyboxRoot()])]);
  await stoppedSandbox("origin", { note: "first\n" });
  const base = await Snapshot.builder("base").fromSandbox("origin").create();
  await msb(["rm", "origin"]);
  const other = tempDir();
  writeFileSync(join(other, "cannot-boot"), "");
  await msb(["load", "-i", await packImage(IMAGE, [other])]);
  await msb(["image", "prune", "--yes"]);

  const script = "cat /note; echo second > /note; rm /bin/vi; rm -r /root; mkdir /root; ln /note /root/same; sync";
  const run = ["run", "--from-snapshot", "base", "--name", "work", ...OFFLINE];
  expect(await msb([...run, "--", "sh", "-ec", script])).toBe("first\n");
  const archive = join(tempDir(), "app.tar");
  const { tag } = await commitImage(await Snapshot.builder("app").fromSandbox("work").create(), archive);
  await msb(["rm", "work"]);

  await newer("image", "prune", "--yes");
  await newer("restore", base.path, "--name", "again", "--no-net");
  expect(await newer("exec", "again", "--", "cat", "/note").finally(() => newer("stop", "again"))).toBe("first\n");

  useHome();
  await newer("load", "-i", archive);
  const check = "test ! -L /bin/vi; test /note -ef /root/same; cat /note";
  expect(await newer("run", tag, ...OFFLINE, "--", "sh", "-ec", check)).toBe("second\n");
});
