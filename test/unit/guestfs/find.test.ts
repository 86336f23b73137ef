import { expect, test } from "vitest";
import { matcherFor } from "../../../src/guestfs/find.js";
import { findFiles, Snapshot } from "../../../src/sdk/index.js";
import { makeSnapshot, PINNED_IMAGE } from "../../support/disks.js";
import { collect, guestDisk } from "../../support/ext4.js";
import { cli, cliJson } from "../../support/process.js";

const disks = { clean: guestDisk("clean"), crashed: guestDisk("crashed") };

async function fillStore() {
  for (const [name, disk] of Object.entries(disks)) await Snapshot.builder(name).fromDisk(disk, PINNED_IMAGE).create();
}

test.each([
  ["*.pem", "/a/.b/.key.pem", true],
  ["*.pem", "/a/line\nbreak.pem", true],
  ["*.pem", "/a.pem/b", false],
  ["*.PEM", "/a.pem", false],
  ["/etc/*", "/etc/a/b", false],
  ["etc/**/b", "/etc/b", true],
  ["/etc/**/b", "/etc/x\ny/.z/b", true],
  ["/etc/ssl/", "/etc/ssl", true],
  ["/etc", "/usr/etc", false],
  ["/{etc,opt}/[ab]?", "/opt/b1", true],
  ["[!a]", "/b", true],
  ["copy (1).txt", "/copy (1).txt", true],
  ["a|b", "/a", false],
  ["!a", "/b", false],
  ["caf\\xe9.*", "/caf\\xe9.txt", true],
  ["/a\\xe9\\xff/b", "/a\\xe9\\xff/b", true],
  ["caf\\xe9", "/cafxe9", false],
  ["a\\*", "/a*", true],
  ["a\\\\b", "/a\\b", true],
  ["[slug].tsx", "/[slug].tsx", true],
  ["?.txt", "/\u{1f600}.txt", true],
  ["??.txt", "/\u{1f600}.txt", false],
  ["*", "/\n", true],
  ['"a"', '/"a"', true],
  ["$a^+", "/$a^+", true],
  ["a{b", "/a{b", true],
  ["/a//b", "/a/b", true],
  ["libstdc++*", "/libstdc++.so", true],
])("%j on %j gives %s", (pattern, path, expected) => {
  const { matches, mayHold } = matcherFor(pattern, {});
  const names = path.split("/");
  const visits = names.slice(1).map((name, index) => ({ name, path: names.slice(0, index + 2).join("/") }) as never);
  expect(visits.slice(0, -1).every(mayHold) && matches(visits.at(-1))).toBe(expected);
});

test("says which snapshots hold a path, and a deleted path is not held", async () => {
  await fillStore();
  expect((await cli(["find", "hello.*"])).stdout).toMatch(/^SNAPSHOT.*\nclean +6 B +\/root\/hello.txt\n$/);
  expect(await cliJson(["find", "/ROOT/SYNCED.txt", "-i"])).toMatchObject([
    { snapshot: { name: "crashed" }, entry: { size_bytes: 7 } },
  ]);
  expect(await cli(["find", "motd", "clean", "--json"])).toMatchObject({ status: 3, stdout: "[]\n" });
  expect(await collect(findFiles("t/hell", { substring: true }))).toMatchObject([
    { entry: { path: "/root/hello.txt" } },
  ]);
});

test("a snapshot or an image that cannot be searched is reported, and hides no other", async () => {
  await fillStore();
  await makeSnapshot("noise");
  const stdout = expect.stringContaining("/root/hello.txt");
  expect(await cli(["find", "hello.txt"])).toMatchObject({
    status: 4,
    stdout,
    stderr: expect.stringContaining("noise"),
  });
  await expect(collect(findFiles("hello.txt"))).rejects.toMatchObject({ code: "snapshot_integrity" });
  expect(await cli(["find", "hello.txt", "clean", "--with-image"])).toMatchObject({
    status: 3,
    stdout,
    stderr: expect.stringContaining("is missing"),
  });
});
