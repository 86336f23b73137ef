// The whole loop, with real guests: one tool captures, the other lists and restores, and an empty home boots it offline.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readAt } from "../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { msb, type MsbVersion } from "../../support/msb.js";
import { cliJson } from "../../support/process.js";
import { descriptorAt, headLayerOf, newer } from "../../support/sandboxes.js";
import { BUSYBOX, loadBusybox } from "../../support/vm.js";

const OFFLINE = ["--pull", "never", "--no-net"];
const WRITE_DATA = "head -c 1048576 /dev/urandom > /work/data; sha256sum /work/data > /work/sum";
const CHECK_DATA = "sha256sum -cs /work/sum";

/** Runs each script in a sandbox that msb has just started, and stops it. Gives what the last one printed. */
async function inGuest(version: MsbVersion, name: string, ...scripts: Array<string | { asRoot: string }>) {
  let output = "";
  try {
    for (const script of scripts) {
      const [flags, text] = typeof script === "string" ? [[], script] : [["--user", "0"], script.asRoot];
      output = await msb(["exec", name, ...flags, "--", "sh", "-ec", text], version);
    }
  } finally {
    await msb(["stop", name], version);
  }
  return output.trim().split("\n");
}

async function expectBothList(version: MsbVersion, count: number) {
  const digestsOf = (rows) => rows.map(({ digest }) => digest).toSorted();
  const ours = digestsOf(await cliJson(["list"]));
  expect(ours).toHaveLength(count);
  expect(digestsOf(JSON.parse(await msb(["snapshot", "ls", "--format", "json"], version)))).toEqual(ours);
}

/** As if on another machine, where that msb has run once. */
async function moveToEmptyHome(version: MsbVersion) {
  rmSync(currentHome(), { recursive: true });
  useHome();
  await msb(["ls"], version);
}

test("msb 0.7.2 and we restore each other's captures, with the user, the volumes and the layers", async () => {
  const run = (name: string, ...scripts: Parameters<typeof inGuest>[2][]) => inGuest("0.7.2", name, ...scripts);
  const restore = (snapshot: string, name: string) => newer("restore", snapshot, "--name", name, "--no-net");
  const report = `${CHECK_DATA}; id -u; cat /work/note /files/note /db/note; stat -c %u /files/note`;
  const volumes = ["--mount-owned", "/files", "--mount-owned", "/db:kind=disk,size=128M"];
  await loadBusybox("0.7.2");
  await newer("create", BUSYBOX, "--name", "origin", "--user", "1000", ...volumes, ...OFFLINE);
  await run(
    "origin",
    { asRoot: "mkdir /work; chown 1000 /work /files /db" },
    `${WRITE_DATA}; for at in work files db; do echo base > /$at/note; done`,
  );
  await cliJson(["create", "base", "--from", "origin"]);
  await expectBothList("0.7.2", 1);

  await restore("base", "work");
  const changes = "for at in work files db; do echo child > /$at/note; done";
  expect(await run("work", `${report}; ${changes}`)).toEqual(["1000", "base", "base", "base", "1000"]);
  const child = await cliJson(["create", "child", "--from", "work", "--layered"]);
  expect(descriptorAt(child.path).state.layers).toHaveLength(2);
  // Clusters of 4 KiB, which msb itself never writes.
  expect(readAt(headLayerOf(child.path), 20, 4).readUInt32BE()).toBe(12);
  await newer("rm", "origin", "work");
  await cliJson(["remove", "base", "--force"]);
  await newer("image", "prune", "--yes");

  await restore("child", "work");
  const asChild = ["1000", "child", "child", "child", "1000"];
  expect(await run("work", `${report}; echo theirs > /work/note`)).toEqual(asChild);
  await newer("snapshot", "create", "theirs", "--from-sandbox", "work");
  await expectBothList("0.7.2", 2);
  const [theirs, ours] = ["theirs.msb", "ours.msb"].map((name) => join(tempDir(), name));
  expect((await cliJson(["inspect", "work:theirs"])).parent_digest).toBeTruthy();
  await cliJson(["save", "work:theirs", theirs, "--with-image"]);
  await cliJson(["create", "direct", "--from", "work", "-o", ours]);

  await moveToEmptyHome("0.7.2");
  await cliJson(["load", theirs]);
  await newer("snapshot", "load", ours, "--group", "direct");
  await expectBothList("0.7.2", 2);
  for (const name of ["theirs", "direct"]) {
    await restore(name, name);
    expect(await run(name, report)).toEqual(asChild.with(1, "theirs"));
  }
});

test("msb 0.6.18 and we boot each other's captures", async () => {
  const older = (...args: string[]) => msb(args, "0.6.18");
  // A snapshot of this generation holds no user, so each boot names it.
  const boot = async (snapshot: string, script: string) => {
    const flags = ["--from-snapshot", snapshot, "--name", "work", "--user", "1000", ...OFFLINE];
    return (await older("run", ...flags, "--", "sh", "-ec", script)).trim().split("\n");
  };
  await loadBusybox();
  await older("create", BUSYBOX, "--name", "origin", "--user", "1000", ...OFFLINE);
  await inGuest(
    "0.6.18",
    "origin",
    { asRoot: "mkdir /work; chown 1000 /work" },
    `${WRITE_DATA}; echo ours > /work/note`,
  );
  const { notes } = await cliJson(["create", "ours", "--from", "origin"]);
  expect(notes).toEqual([expect.stringContaining("--user 1000")]);
  await expectBothList("0.6.18", 1);
  await older("rm", "origin");
  await older("image", "prune", "--yes");

  const report = `${CHECK_DATA}; id -u; cat /work/note`;
  expect(await boot("ours", `${report}; echo theirs > /work/note`)).toEqual(["1000", "ours"]);
  await older("snapshot", "create", "theirs", "--from", "work");
  await expectBothList("0.6.18", 2);
  const archive = join(tempDir(), "theirs.tar.zst");
  await cliJson(["save", "theirs", archive, "--with-image"]);

  await moveToEmptyHome("0.6.18");
  await cliJson(["load", archive]);
  await expectBothList("0.6.18", 1);
  expect(await boot("theirs", report)).toEqual(["1000", "theirs"]);
});
