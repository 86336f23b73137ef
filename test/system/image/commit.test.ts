import { closeSync, existsSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { beforeAll, beforeEach, describe, expect, it } from "vitest";
import { commitImage, diffSnapshots, Snapshot } from "../../../src/sdk/index.js";
import { asGuest, census, imageFiles, inFolder, withMountedImage } from "../../support/guests.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { copyOf, makeDisk, mounted, sha256 } from "../../support/mounted.js";
import { msb, type MsbVersion } from "../../support/msb.js";
import { cli, cliJson, must } from "../../support/process.js";

const BASE = "localhost/base:test";
const attribute = (path: string, name: string, hex: string) =>
  `python3 -c 'import os; os.setxattr("${path}", "${name}", bytes.fromhex("${hex}"))'`;
const CAPABILITY = "0100000200200000000000000000000000000000";

/** With whiteouts, an opaque directory, directories that are only implied, and one layer twice. */
const LAYERS = [
  `mkdir -p bin etc/conf.d lib/deep/er opt/old srv/moved/inner tmp dev var/private; chmod 1777 tmp
   echo root > etc/passwd; echo a > etc/conf.d/a; echo b > etc/conf.d/b; echo gone > etc/gone; echo old > opt/old/file
   head -c 300000 /dev/urandom > bin/tool; chmod 4755 bin/tool; ln bin/tool bin/alias; ln -s tool bin/link
   echo one > srv/moved/one; echo two > srv/moved/inner/two; echo three > srv/moved/three; echo deep > lib/deep/er/file
   echo meta > lib/meta; echo renamed > lib/renamed; echo file > becomes-folder; echo covered > var/socket
   mknod dev/null c 1 3; chown 7:8 var/private; chmod 700 var/private`,
  `mkdir -p etc opt/old; touch etc/.wh.gone opt/old/.wh..wh..opq; echo new > opt/old/new; echo changed > etc/passwd`,
  `mkdir -p var/private; echo implied > var/private/file`,
];

const GUEST = `
  echo user >> etc/passwd; rm etc/conf.d/a bin/link; rm -r lib/deep; mkdir lib/deep; echo again > lib/deep/again
  rm becomes-folder; mkdir becomes-folder; rm -r opt/old; echo now-a-file > opt/old
  rm srv/moved/three; mv srv/moved srv/elsewhere; echo four > srv/elsewhere/four; mv srv/elsewhere/inner lib/deep/inner
  chown 12:34 lib/meta; mv lib/renamed etc/renamed
  echo ping > bin/ping; ${attribute("bin/ping", "security.capability", CAPABILITY)}
  mkdir -p home/me; cd home/me; echo mine > a; ln a b; chown 3000000:70000 a; ${attribute("a", "user.note", "00ff0a")}
  truncate -s 3M holes; echo end >> holes; mkfifo pipe; mknod disk b 259 300; touch -d @86400 old empty
  ln -s ${"long/".repeat(40)} far; echo long > ${"n".repeat(200)}; echo bytes > "$(printf 'caf\\xe9')"; echo utf > größe`;

async function packBase() {
  const dir = tempDir();
  for (const [index, script] of LAYERS.entries()) {
    const root = tempDir();
    await inFolder(root, `chmod 755 .; ${script}`);
    const what = index === 2 ? "var/private/file" : ".";
    await must("tar", ["-cf", join(dir, `${index}.tar`), "-C", root, what]);
  }
  const Layers = ["0.tar", "1.tar", "2.tar", "1.tar"];
  const config = {
    architecture: "amd64",
    os: "linux",
    config: { Cmd: ["/bin/tool"], Env: ["A=b"], Labels: { kept: "yes", stage: "base" } },
    rootfs: { type: "layers", diff_ids: Layers.map((file) => `sha256:${sha256(readFileSync(join(dir, file)))}`) },
    history: [{ empty_layer: true }, ...Layers.map((file) => ({ created_by: file }))],
  };
  writeFileSync(join(dir, "config.json"), JSON.stringify(config));
  writeFileSync(join(dir, "manifest.json"), JSON.stringify([{ Config: "config.json", RepoTags: [BASE], Layers }]));
  await inFolder(dir, "tar -cf image.tar *.json ?.tar");
  return join(dir, "image.tar");
}

let image: string;
let disk: string;
let seen: ReturnType<typeof census>;

const snapshotOf = (name: string, file: string, ...flags: string[]) =>
  cliJson(["create", name, "--from-disk", file, "--image", BASE, ...flags]);
const outFile = () => join(tempDir(), "image.tar");

/** Runs a script in a guest's root on a new disk. Gives the disk, and what the guest saw afterwards. */
async function guestThat(script: string) {
  const made = await makeDisk([], 16);
  const work = async (root: string) => (await inFolder(root, script), census(root));
  const view = await withMountedImage(imageFiles(BASE), (lower) =>
    asGuest(lower, made, work, ",redirect_dir=on,metacopy=on"),
  );
  return [made, view] as const;
}

/** skopeo checks each blob's digest, and umoci each diff id. */
async function unpacked(archive: string, transport = "oci-archive") {
  const dir = tempDir();
  await must("skopeo", ["--insecure-policy", "copy", `${transport}:${archive}`, `oci:${dir}/layout:it`]);
  await must("umoci", ["raw", "unpack", "--image", `${dir}/layout:it`, `${dir}/root`]);
  return census(`${dir}/root`);
}

const configIn = async (archive: string) =>
  JSON.parse(await must("skopeo", ["inspect", "--config", "--raw", `oci-archive:${archive}`]));

/** Changes what only msb's own capture would have recorded. */
function editDescriptor(path: string, change: object) {
  const file = join(path, "snapshot.json");
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...change }));
}

function rot(path: string, at: number) {
  const fd = openSync(path, "r+");
  writeSync(fd, "ROT", at);
  closeSync(fd);
}

beforeAll(async () => {
  image = await packBase();
  await msb(["load", "-i", image]);
  [disk, seen] = await guestThat(GUEST);
});

beforeEach(() => msb(["load", "-i", image]).then(() => {}));

describe("commit", () => {
  it("gives the root that the guest saw, read as an OCI archive and as Docker's", async () => {
    const records = await mounted(await copyOf(disk), (upper) => JSON.stringify(census(upper)));
    for (const kind of ["opaque", "redirect", "metacopy"]) expect(records).toContain(`trusted.overlay.${kind}`);
    await snapshotOf("app", disk, "--label", "stage=app");
    const archive = outFile();
    const result = await cliJson(["commit", "app", archive]);
    expect(await unpacked(archive)).toEqual(seen);
    expect(await unpacked(archive, "docker-archive")).toEqual(seen);

    const { Digest, Layers } = JSON.parse(await must("skopeo", ["inspect", `oci-archive:${archive}`]));
    expect(result).toMatchObject({ tag: "localhost/app:latest", manifest_digest: Digest, layers: Layers });
    expect(result.archive_bytes).toBe(readFileSync(archive).length);
    const { config, history, created } = await configIn(archive);
    expect(config).toEqual({ Cmd: ["/bin/tool"], Env: ["A=b"], Labels: { kept: "yes", stage: "app" } });
    expect(history.filter((step) => !step.empty_layer)).toHaveLength(5);
    expect(created).toBe((await Snapshot.open("app")).createdAt);
  });

  it.each<MsbVersion>(["0.6.18", "0.7.2"])("gives msb %s an image with the same files", async (version) => {
    await snapshotOf("app", disk);
    const archive = outFile();
    await commitImage("app", archive, { tag: "localhost/team/app:1" });
    useHome();
    await msb(["load", "-i", archive], version);
    // msb keeps no extended attributes of any image.
    const expected = Object.entries(seen).map(([path, entry]) => [path, { ...entry, xattrs: {} }]);
    expect(await withMountedImage(imageFiles("localhost/team/app:1"), census)).toEqual(Object.fromEntries(expected));
  });

  it("gives the same bytes to a file, to a stream and in another home, and shares the image's layers", async () => {
    await snapshotOf("app", disk);
    await snapshotOf("other", (await guestThat("echo other > other"))[0]);
    const [archive, carried, stream] = [outFile(), outFile(), new PassThrough()];
    const app = await commitImage("app", archive);
    const [other, streamed] = await Promise.all([commitImage("other", stream), buffer(stream)]);
    expect(streamed).toHaveLength(other.archiveBytes);
    expect(other.layers.slice(0, 4)).toEqual(app.layers.slice(0, 4));
    expect(other.layers[4]).not.toBe(app.layers[4]);

    await Snapshot.save("app", carried);
    useHome();
    await msb(["load", "-i", image], "0.7.2");
    await Snapshot.load(carried);
    expect(sha256((await cli(["commit", "app", "-"])).bytes)).toBe(sha256(readFileSync(archive)));
  });

  it("makes one layer of a flat root, and keeps the snapshot's user", async () => {
    const flat = await makeDisk([], 16);
    const view = await mounted(flat, async (upper) => {
      await inFolder(join(upper, ".."), "mkdir etc; echo flat > etc/name; ln etc/name upper/same; chown 5:6 etc");
      return census(join(upper, ".."));
    });
    const carried = outFile();
    await snapshotOf("plain", flat);
    await Snapshot.save("plain", carried);
    await msb(["snapshot", "load", carried, "--group", "flat"], "0.7.2");
    editDescriptor((await Snapshot.open("flat")).path, {
      root_disk: { layout: "flat" },
      extensions: { "microsandbox.restore-defaults": { user: "1000" } },
      requires: ["microsandbox.restore-defaults"],
    });
    rmSync(join(currentHome(), "cache/layers"), { recursive: true });
    const archive = outFile();
    expect((await commitImage("flat", archive)).layers).toHaveLength(1);
    expect(await unpacked(archive)).toEqual(view);
    expect(await configIn(archive)).toMatchObject({ config: { User: "1000", Cmd: ["/bin/tool"] }, history: [{}] });
  });

  it("takes an overlay's records on a flat root as the guest's own attributes, as diff does", async () => {
    const script = (value: string) => `mkdir layer; setfattr -n trusted.overlay.opaque -v ${value} layer`;
    for (const value of ["x", "y"]) {
      const flat = await makeDisk([], 16);
      await mounted(flat, (upper) => inFolder(join(upper, ".."), `rmdir upper; ${script(value)}`));
      await snapshotOf(`flat-${value}`, flat);
    }
    expect(await diffSnapshots("flat-x", "flat-y")).toMatchObject([{ path: "/layer", change: "changed" }]);

    await snapshotOf("layered", (await guestThat(script("y")))[0]);
    expect(await diffSnapshots("flat-y", "layered", { path: "/layer" })).toEqual([]);
    for (const name of ["flat-y", "layered"]) {
      const archive = outFile();
      await commitImage(name, archive);
      expect(readFileSync(archive, "latin1").match(/SCHILY.xattr.*/g)).toEqual([
        "SCHILY.xattr.trusted.overlay.overlay.opaque=y",
      ]);
    }
  });

  it.each<MsbVersion>(["0.6.18", "0.7.2"])("gives msb %s what is hard-linked and not a file", async (version) => {
    const [made, view] = await guestThat("ln -s etc a; ln -P a b; mkfifo c; ln c d; mknod e c 1 3; ln e f");
    await snapshotOf("app", made);
    const archive = outFile();
    await commitImage("app", archive);
    useHome();
    await msb(["load", "-i", archive], version);
    expect(await withMountedImage(imageFiles("localhost/app:latest"), census)).toEqual(view);
  });

  it("leaves out an attribute with an empty value, for which msb refuses an image, and says so", async () => {
    await snapshotOf("app", (await guestThat("touch a; setfattr -n user.empty a; setfattr -n user.full -v 1 a"))[0]);
    const archive = outFile();
    const { notes } = await commitImage("app", archive);
    await msb(["load", "-i", archive], "0.7.2");
    expect((await unpacked(archive))["/a"].xattrs).toEqual({ "user.full": "31" });
    expect(notes).toEqual([expect.stringContaining("empty values")]);
  });

  it("takes a base image with a folder of AUFS, a path under ././, and a null", async () => {
    const [dir, odd] = [tempDir(), "localhost/odd:test"];
    await inFolder(dir, "mkdir .wh..wh.plnk etc; echo a > etc/a; echo b > b; tar -cf 0.tar .wh..wh.plnk etc ././b");
    const rootfs = { type: "layers", diff_ids: [`sha256:${sha256(readFileSync(join(dir, "0.tar")))}`] };
    const history = [{ created_by: "aufs", empty_layer: null }];
    writeFileSync(join(dir, "config.json"), JSON.stringify({ architecture: "amd64", os: "linux", rootfs, history }));
    const manifest = [{ Config: "config.json", RepoTags: [odd], Layers: ["0.tar"] }];
    writeFileSync(join(dir, "manifest.json"), JSON.stringify(manifest));
    await inFolder(dir, "tar -cf image.tar *.json 0.tar");
    await msb(["load", "-i", join(dir, "image.tar")], "0.7.2");
    const view = await withMountedImage(imageFiles(odd), census);
    await Snapshot.builder("odd")
      .fromDisk(await makeDisk([], 16), odd)
      .create();
    const archive = outFile();
    await commitImage("odd", archive);
    expect((await configIn(archive)).history[0]).toEqual(history[0]);
    await msb(["load", "-i", archive], "0.7.2");
    expect(await withMountedImage(imageFiles("localhost/odd:latest"), census)).toEqual(view);
  });

  it("does not bring back a file that a socket covered", async () => {
    const bind = `python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("var/socket")'`;
    const [made, { "/var/socket": socket, ...rest }] = await guestThat(`rm var/socket; ${bind}`);
    await snapshotOf("app", made);
    const archive = outFile();
    await commitImage("app", archive);
    expect(socket.mode).toMatch(/^0o14/);
    expect(await unpacked(archive)).toEqual(rest);
  });

  it("refuses a name that would delete a file, before it writes anything", async () => {
    await snapshotOf("app", (await guestThat("touch etc/.wh.passwd"))[0]);
    const { status, stderr, bytes } = await cli(["commit", "app", "-"]);
    expect(stderr).toContain('cannot hold "/etc/.wh.passwd"');
    expect([status === 0, bytes.length]).toEqual([false, 0]);
  });

  it("refuses a damaged disk, a damaged image and a missing image, and leaves no file", async () => {
    const { path } = await snapshotOf("app", disk);
    await snapshotOf("sound", disk);
    const folder = tempDir();
    const failure = (name: string) => commitImage(name, join(folder, "image.tar")).catch((error) => error);
    rot(join(path, "upper.ext4"), 15 << 20);
    expect(await failure("app")).toMatchObject({ code: "snapshot_integrity" });
    await commitImage("app", outFile(), { verify: false });

    await Snapshot.reindex();
    rot(imageFiles(BASE)[1], 100_000);
    expect(await failure("sound")).toMatchObject({ problem: expect.stringContaining("no longer has the hash") });
    rmSync(imageFiles(BASE)[1]);
    expect(await failure("sound")).toMatchObject({ code: "image_not_found" });
    expect(readdirSync(folder)).toEqual([]);
  });

  it("replaces a file only with force, and checks its arguments first", async () => {
    await snapshotOf("app", disk);
    const archive = outFile();
    await expect(commitImage("app", archive, { tag: "Team/App" })).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(commitImage("app", `${archive}.gz`)).rejects.toMatchObject({ code: "invalid_argument" });
    expect(existsSync(archive)).toBe(false);
    writeFileSync(archive, "mine");
    await expect(commitImage("app", archive)).rejects.toMatchObject({ code: "foreign_files" });
    expect(readFileSync(archive, "utf8")).toBe("mine");
    expect((await commitImage("app", archive, { force: true })).archiveBytes).toBe(readFileSync(archive).length);
  });
});
