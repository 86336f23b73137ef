// The kernel is the judge: its EROFS over what real msb wrote, and its overlayfs over that.
// DEBIAN_PACKAGES names other installed packages to make the image of, for a larger run.
import * as fs from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { sha256Of } from "../../../src/artifact/digest.js";
import { openErofs } from "../../../src/guestfs/erofs/filesystem.js";
import { walk } from "../../../src/guestfs/walk.js";
import {
  diffFile,
  diffSnapshots,
  extractFiles,
  findFiles,
  listFiles,
  readFile,
  readFolder,
  Snapshot,
  statFile,
} from "../../../src/sdk/index.js";
import { collect, readerOf } from "../../support/ext4.js";
import { asGuest, census, imageFiles, inFolder, withMountedImage, writeAll } from "../../support/guests.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { copyOf, debugfs, makeDisk } from "../../support/mounted.js";
import { msb, type MsbVersion } from "../../support/msb.js";
import { prepareSandbox } from "../../support/sandboxes.js";
import { cli, cliJson, must } from "../../support/process.js";

const PACKAGES = (process.env.DEBIAN_PACKAGES ?? "base-files base-passwd dash debianutils mount").split(" ");
const [IMAGE, NEWER] = ["localhost/debian:one", "localhost/debian:two"];
const FEATURES = ",redirect_dir=on,metacopy=on";

async function layerOf(script: string) {
  const [folder, tar] = [tempDir(), join(tempDir(), "layer.tar")];
  await inFolder(folder, `${script}\ntar --format=pax --xattrs --xattrs-include='*' --numeric-owner -cf ${tar} .`);
  return tar;
}

async function imageOf(reference: string, tars: string[]) {
  const dir = tempDir();
  const layers = tars.map((tar, index) => (fs.copyFileSync(tar, join(dir, `${index}.tar`)), `${index}.tar`));
  const rootfs = { type: "layers", diff_ids: tars.map((tar) => sha256Of(fs.readFileSync(tar))) };
  writeAll(dir, {
    "config.json": JSON.stringify({ architecture: "amd64", os: "linux", config: {}, rootfs }),
    "manifest.json": JSON.stringify([{ Config: "config.json", RepoTags: [reference], Layers: layers }]),
  });
  await must("tar", ["-cf", "image.tar", "manifest.json", "config.json", ...layers], { cwd: dir });
  return join(dir, "image.tar");
}

let archives: string[];
beforeAll(async () => {
  const debian = await layerOf(`
    mkdir -p usr/bin usr/sbin usr/lib usr/lib64; for each in bin sbin lib lib64; do ln -s usr/$each $each; done
    dpkg -L ${PACKAGES.join(" ")} | sed -nE 's#^/(s?bin|lib|lib64)(/|$)#/usr&#; s#^/([^.])#\\1#p' | sort -u |
      tar -C / --no-recursion --ignore-failed-read --warning=none -cf - -T - | tar -xpf -`);
  const app = await layerOf(`
    mkdir -p etc opt/app/lib opt/old/deep srv/many var/gone dev
    printf 'root:x:0:0\\ndaemon:x:1:1\\n' > etc/passwd; echo hi > etc/motd; echo host > etc/hosts; : > etc/empty
    for size in 1 4095 4096 4097 8192 1500000; do head -c $size /dev/urandom > opt/app/lib/$size; done
    for each in $(seq 600); do echo $each > srv/many/a-rather-long-name-$each; done
    echo a > opt/old/deep/a; echo b > var/gone/b; echo twin > opt/app/one; ln opt/app/one opt/app/two
    echo latin > $'opt/caf\\xe9'; ln -s $(printf 'x/%.0s' $(seq 1500))y opt/long; ln -s /etc/motd opt/motd
    chown 70000:80000 opt/app/one; setfattr -n user.note -v hello opt/app/one; setfattr -n user.dir -v 1 opt/app
    mknod dev/big b 259 70000; mkfifo dev/pipe`);
  const cleanup = await layerOf(
    `mkdir -p var opt/old; touch var/.wh.gone opt/old/.wh..wh..opq; echo new > opt/old/new`,
  );
  const update = await layerOf(`mkdir -p etc srv; echo ho > etc/motd; echo 2 > etc/version; touch srv/.wh.many`);
  archives = [await imageOf(IMAGE, [debian, app, cleanup]), await imageOf(NEWER, [debian, app, cleanup, update])];
});

const FIRST_RUN = `
  echo 'dev:x:1000:1000' >> etc/passwd; rm etc/hosts; echo tool > bin/tool; rm srv/many/*-1?
  rm -r usr/share/doc; mkdir usr/share/doc; echo mine > usr/share/doc/mine
  mv opt/app/lib opt/app/renamed; mv opt/old srv/moved; echo more > srv/moved/more
  chmod 600 opt/app/renamed/8192; mv opt/app/renamed/8192 etc/far; chown 5:6 opt/app/renamed/4097
  mv opt/app/renamed/4097 opt/app/renamed/near; rm etc/empty; mkdir etc/empty; ln -s /bin/dash shell
  truncate -s 3M sparse; echo end >> sparse; truncate -s 5M sparse; ln sparse srv/sparse
  echo acl > acl; setfattr -n system.posix_acl_access -v 0x0200000001000600ffffffff02000400e803000004000400ffffffff10000400ffffffff20000000ffffffff acl`;
const SECOND_RUN = `
  sed -i s/daemon/demon/ etc/passwd; echo 'no newline' | head -c 10 > etc/motd; rm -r srv/many opt/app/renamed/1
  echo host > etc/hosts; touch usr/bin/dash; echo 'a b' > 'etc/new file'; chmod 700 opt/app; echo x >> opt/app/renamed/1500000`;

const unlike = (a: object, b: object) =>
  !isDeepStrictEqual({ ...a, seconds: 0, first: 0 }, { ...b, seconds: 0, first: 0 });

function changesBetween(a: ReturnType<typeof census>, b: typeof a) {
  return Object.fromEntries(
    Object.keys({ ...a, ...b })
      .filter((path) => !a[path] || !b[path] || unlike(a[path], b[path]))
      .map((path) => [path, !a[path] ? "added" : b[path] ? "changed" : "deleted"]),
  );
}

const changesOf = async (...args: Parameters<typeof diffSnapshots>) =>
  Object.fromEntries((await diffSnapshots(...args)).map(({ path, change }) => [path, change]));

describe.each<MsbVersion>(["0.6.18", "0.7.2"])("on an image that msb %s cached", (version) => {
  const seen: Record<string, ReturnType<typeof census>> = {};
  const paths: Record<string, string> = {};
  let cache: string;

  beforeAll(async () => {
    useHome();
    for (const archive of archives) await msb(["load", "-i", archive], version);
    cache = join(tempDir(), "cache");
    fs.cpSync(join(currentHome(), "cache"), cache, { recursive: true });
    const capture = async (name: string, image: string, disk: string, script: string) => {
      await withMountedImage(imageFiles(image), async (lower) => {
        await asGuest(lower, disk, (root) => inFolder(root, script), FEATURES);
        // Mounted anew, so that the kernel too has only what is on the disk.
        seen[name] = await asGuest(lower, disk, census, FEATURES);
      });
      paths[name] = (await Snapshot.builder(name).fromDisk(disk, image).destDir(tempDir()).create()).path;
    };
    const disk = await makeDisk();
    await capture("newer", NEWER, await copyOf(disk), "echo 3 > etc/version");
    await capture("first", IMAGE, disk, FIRST_RUN);
    await capture("second", IMAGE, disk, SECOND_RUN);
  });
  beforeEach(() => fs.cpSync(cache, join(currentHome(), "cache"), { recursive: true }));

  test("a folder and a tar stream hold all that the guest sees", async () => {
    const [folder, unpacked] = [join(tempDir(), "root"), tempDir()];
    expect(await extractFiles(paths.first, "/", folder, { privileged: true })).toMatchObject({
      notes: [],
      refused: [],
    });
    expect(census(folder)).toEqual(seen.first);
    const input = await buffer(await readFolder(paths.first, "/", { privileged: true }));
    await must("tar", ["-xp", "--xattrs", "--xattrs-include=*", "--numeric-owner", "-C", unpacked], { input });
    expect(census(unpacked)).toEqual(seen.first);
    for (const root of [folder, unpacked]) expect(fs.statSync(join(root, "sparse")).blocks).toBeLessThan(64);
  });

  test("the listing has every path, and the upper has each kind of record", async () => {
    const entries = await listFiles(paths.first, "/", { withImage: true });
    expect(entries.map(({ path }) => path).toSorted()).toEqual(Object.keys(seen.first).toSorted());
    expect(entries.length).toBeGreaterThan(700);
    const fromImage = Object.fromEntries(entries.map((entry) => [entry.path, entry.fromImage]));
    expect(fromImage).toMatchObject({ "/etc/passwd": false, "/etc/motd": true, "/srv/moved/new": true });
    const written = Object.fromEntries((await listFiles(paths.first)).map((entry) => [entry.path, entry]));
    expect(written).toMatchObject({
      "/etc/hosts": { type: "whiteout" },
      "/usr/share/doc": { opaque: true },
      "/etc/far": { sizeBytes: 8192, allocatedBytes: expect.toSatisfy((bytes) => bytes < 8192) },
    });
    expect(written["/srv/moved/new"]).toBeUndefined();
  });

  test("symlinks lead into the image and out of it", async () => {
    expect(await text(await readFile(paths.first, "/bin/tool"))).toBe("tool\n");
    expect(await text(await readFile(paths.second, "/opt/motd"))).toBe("no newline");
    const shell = await readFile(paths.first, "/shell");
    expect([shell.sizeBytes, sha256Of(await buffer(shell))]).toEqual([
      fs.statSync("/bin/dash").size,
      sha256Of(fs.readFileSync("/bin/dash")),
    ]);
    expect(await listFiles(paths.first, "/bin/")).toMatchObject([{ path: "/usr/bin/tool" }]);
    expect(await statFile(paths.first, "/shell", { follow: true })).toMatchObject({
      path: "/usr/bin/dash",
      fromImage: true,
    });
    await expect(readFile(paths.first, "/etc/hosts")).rejects.toThrow("was deleted");
    await expect(readFile(paths.first, "/var/gone/b")).rejects.toThrow("The guest has no /var/gone/b");
    await expect(listFiles(paths.first, "/etc/motd")).rejects.toThrow("not among the files that the guest wrote");
  });

  test("diff finds what differs between the guests' views, also across two images", async () => {
    const changes = await changesOf(paths.first, paths.second);
    expect(changes).toEqual(changesBetween(seen.first, seen.second));
    expect(changes).toMatchObject({ "/etc/motd": "changed", "/etc/hosts": "added" });
    expect(await changesOf(paths.first, paths.newer)).toEqual({
      "/": "changed",
      ...changesBetween(seen.first, seen.newer),
    });
    expect((await diffSnapshots(paths.first, paths.newer))[0].images).toMatchObject({
      after: { ref: NEWER },
      compared: true,
    });
    expect(await changesOf(paths.first, paths.second, { path: "/etc/motd" })).toEqual({ "/etc/motd": "changed" });
    await expect(diffSnapshots(paths.first, paths.second, { path: "/nowhere" })).rejects.toThrow("has no /nowhere");
  });

  test("patch turns one guest's /etc into the other's", async () => {
    const [before, after] = [tempDir(), tempDir()];
    await extractFiles(paths.first, "/etc", join(before, "etc"));
    await extractFiles(paths.second, "/etc", join(after, "etc"));
    const { stdout: input } = await cli(["diff", paths.first, paths.second, "/etc", "--patch"]);
    expect(input).toContain("-daemon:x:1:1\n+demon:x:1:1\n");
    await must("patch", ["-p1"], { cwd: before, input });
    expect(changesBetween(census(before), census(after))).toEqual({});
    expect(await diffFile(paths.first, paths.second, "/opt/app/renamed/1500000")).toEqual({ kind: "binary" });
  });

  test("a disk on which no guest has run shows the image alone", async () => {
    const disk = await makeDisk();
    await debugfs(disk, "rmdir /upper");
    const blank = await Snapshot.builder("blank").fromDisk(disk, IMAGE).create();
    const out = tempDir();
    await extractFiles(blank, "/", out, { privileged: true });
    expect(census(out)).toEqual(await withMountedImage(imageFiles(IMAGE), census));
  });

  test("find looks in the image when asked", async () => {
    const found = async (withImage: boolean) =>
      (await collect(findFiles("motd", { snapshots: [paths.first], withImage }))).map(({ entry }) => entry.path);
    expect(await found(false)).toEqual([]);
    expect(await found(true)).toEqual(expect.arrayContaining(["/etc/motd", "/opt/motd"]));
  });

  test("each image layer reads as the kernel reads it", async () => {
    for (const file of imageFiles(IMAGE).slice(2)) {
      const visits = (await collect(walk({ path: "/", node: await openErofs([readerOf(file)]) }))).flat();
      const expected = await withMountedImage([file], census);
      expect(visits.map(({ path }) => path).toSorted()).toEqual(Object.keys(expected).toSorted());
      for (const { path, node } of visits.filter((visit) => visit.node.kind === "file")) {
        const bytes = Buffer.alloc(node.size);
        await (await node.content()).read(bytes, 0);
        expect(sha256Of(bytes)).toBe(`sha256:${expected[path].content}`);
      }
    }
  });

  test.each([
    ["missing", 3, (file: string) => fs.rmSync(file)],
    ["damaged", 4, (file: string) => fs.truncateSync(file, 8192)],
  ])(
    "with the image %s, what the guest wrote is still there, and each command says so",
    async (word, status, spoil) => {
      spoil(imageFiles(IMAGE)[1]);
      const stderr = expect.stringContaining(word);
      expect(await cli(["cat", paths.first, "/etc/motd"])).toMatchObject({ status, stderr });
      expect(await cli(["cat", paths.first, "/etc/far"])).toMatchObject({ status, stderr, stdout: "" });
      expect(await text(await readFile(paths.first, "/etc/passwd"))).toContain("dev:x");
      const added = expect.stringMatching(/^added .* \/etc\/motd$/m);
      expect(await cli(["diff", paths.first, paths.second])).toMatchObject({ status: 0, stderr, stdout: added });
      const listed = await cli(["files", paths.first, "--with-image"]);
      expect([listed.stderr, listed.stdout.includes("/etc/passwd")]).toEqual([stderr, word === "missing"]);
      const out = tempDir();
      expect((await cliJson(["extract", paths.first, "/etc", out])).notes).toEqual([
        stderr,
        expect.stringContaining("content is in the image: 1"),
      ]);
      expect(fs.readdirSync(out)).toEqual(["empty", "passwd"]);
    },
  );
});

test("msb 0.7's own snapshot of a new sandbox shows its image", async () => {
  await msb(["load", "-i", archives[0]], "0.7.2");
  await prepareSandbox("box", "create", IMAGE, "--pull", "never");
  await msb(["snapshot", "create", "s", "--from-sandbox", "box"], "0.7.2");
  expect(await text(await readFile("box:s", "/opt/motd"))).toBe("hi\n");
});
