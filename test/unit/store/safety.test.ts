// What goes wrong for people who keep snapshots, and what has to happen instead.
import {
  chmodSync,
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { checkSnapshot, Snapshot, type SnapshotBuilder } from "../../../src/sdk/index.js";
import { editJson, expectRefused, fileWith, loadBytes, saved, tarOf } from "../../support/archives.js";
import {
  allocated,
  diskOf,
  flipBit,
  KiB,
  makeDisk,
  makeSnapshot,
  MiB,
  noise,
  PINNED_IMAGE,
  sha256File,
  stateOf,
  writeAt,
} from "../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { BIN, cli, must } from "../../support/process.js";

const make = (name: string, configure?: (builder: SnapshotBuilder) => SnapshotBuilder) =>
  makeSnapshot(name, undefined, configure);
const childOf = (parent: Snapshot | string, name: string) => make(name, (builder) => builder.parent(parent));
const unhashed = (name: string) => Snapshot.builder(name).fromDisk(makeDisk(), PINNED_IMAGE).create();
const names = async () => (await Snapshot.list()).map((each) => each.name).toSorted();
const descriptorOf = (snapshot: { path: string }) => join(snapshot.path, "snapshot.json");
const refusal = (code: string, message = /./) => ({ code, message: expect.stringMatching(message) });

/** How editors and other programs save JSON. */
const REFORMATTINGS: Array<[string, (text: string) => string]> = [
  ["a final newline", (text) => `${text}\n`],
  ["indentation and CRLF", (text) => JSON.stringify(JSON.parse(text), null, 2).replaceAll("\n", "\r\n")],
  ["a byte-order mark", (text) => `\ufeff${text}`],
  ["its keys reversed", (text) => JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(text)).toReversed()))],
];

describe("moving between homes", () => {
  it("keeps the name, and one copy however often it is loaded", async () => {
    const archive = await saved(await make("base"));
    useHome();
    const [first, second] = [await Snapshot.load(archive), await Snapshot.load(archive)];
    expect([first.name, second.path, await names()]).toEqual(["base", first.path, ["base"]]);
  });

  it("explains a clash of names, and takes another name or force", async () => {
    const archive = await saved(await make("base"));
    useHome();
    const other = await make("base");
    await expect(Snapshot.load(archive)).rejects.toMatchObject(refusal("snapshot_already_exists", /`name`.*`force`/));
    expect((await Snapshot.get("base")).digest).toBe(other.digest);
    expect((await Snapshot.load(archive, undefined, { name: "theirs" })).name).toBe("theirs");
    await Snapshot.remove("theirs");
    expect((await Snapshot.load(archive, undefined, { force: true })).digest).not.toBe(other.digest);
    expect(await names()).toEqual(["base"]);
  });

  it("stores a parent that two archives share once", async () => {
    const parent = await make("parent");
    const archives = [];
    for (const name of ["a", "b"]) archives.push(await saved(await childOf(parent, name), "x", { withParents: true }));
    useHome();
    for (const archive of archives) await Snapshot.load(archive);
    expect(await names()).toEqual(["a", "b", "parent"]);
  });

  it("mends a damaged copy from an archive whose hash was checked", async () => {
    const snapshot = await make("base");
    const archive = await saved(snapshot);
    for (const damage of [flipBit, (disk: string) => truncateSync(disk, 5)]) {
      damage(diskOf(snapshot));
      expect((await Snapshot.load(archive)).toJSON().notes?.join()).toContain("replaced the damaged copy");
      expect((await checkSnapshot("base")).status).toBe("verified");
    }
  });

  it.each(REFORMATTINGS)("gives the same archive when the descriptor has %s", async (_, reformat) => {
    const snapshot = await make("base");
    const before = sha256File(await saved("base"));
    writeFileSync(descriptorOf(snapshot), reformat(readFileSync(descriptorOf(snapshot), "utf8")));
    utimesSync(diskOf(snapshot), 1, 1);
    expect((await Snapshot.open("base")).digest).toBe(snapshot.digest);
    expect(sha256File(await saved("base"))).toBe(before);
  });

  it.each([
    ['{"paths":{},\n}', /property name expected on line 2/],
    ['{"home":"a",\n"home":"b"}', /key "home" is repeated on line 2/],
    [Buffer.from("\ufeff{}", "utf16le"), /not UTF-8/],
    ["[".repeat(100_000), /nested too deeply/],
  ])("names what is wrong with a config.json or a descriptor (%#)", async (content, message) => {
    writeFileSync(descriptorOf(await make("base")), content);
    await expect(Snapshot.open("base")).rejects.toMatchObject(refusal("snapshot_integrity", message));
    writeFileSync(join(currentHome(), "config.json"), content);
    await expect(Snapshot.list()).rejects.toMatchObject(refusal("config", message));
  });

  it.each(REFORMATTINGS)("follows a config.json that has %s", async (_, reformat) => {
    const snapshots = tempDir();
    writeFileSync(join(currentHome(), "config.json"), reformat(JSON.stringify({ home: null, paths: { snapshots } })));
    expect((await make("base")).path).toBe(join(snapshots, "base"));
  });

  it("turns a copy's written zeros back into holes", async () => {
    const snapshot = await make("base");
    const sparse = sha256File(await saved(snapshot));
    writeFileSync(diskOf(snapshot), readFileSync(diskOf(snapshot)));
    const archive = await saved(snapshot);
    expect(sha256File(archive)).toBe(sparse);
    useHome();
    expect(allocated(diskOf(await Snapshot.load(archive)))).toBeLessThan(200 * KiB);
  });

  it("takes - for standard output and input", async () => {
    const [{ digest }, cwd] = [await make("base"), tempDir()];
    const { bytes } = await cli(["save", "base", "-"], { cwd });
    useHome();
    expect((await cli(["load", "-"], { cwd, input: bytes })).stdout).toContain(digest);
    expect(readdirSync(cwd)).toEqual([]);
  });
});

describe("the target of a save", () => {
  it("gets the compression that its name promises", async () => {
    await make("base");
    expect(readFileSync(await saved("base", "x.tar")).toString("latin1", 257, 262)).toBe("ustar");
    expect(readFileSync(await saved("base", "x.tar.zst")).toString("hex", 0, 4)).toBe("28b52ffd");
    await expect(saved("base", "x.tar.gz")).rejects.toMatchObject(refusal("invalid_argument"));
  });

  it("is kept when it is anything but an archive that save wrote", async () => {
    const snapshot = await make("base");
    const tars = ["manifest.json", "archive.json", "app/metadata.json"].map((name) => tarOf([{ name, content: "[]" }]));
    const files = ["my thesis", ...(await Promise.all(tars))].map((content) => fileWith(content));
    for (const path of [...files, diskOf(snapshot)]) {
      const before = sha256File(path);
      await expect(snapshot.saveTo(path)).rejects.toMatchObject(refusal("foreign_files"));
      expect(sha256File(path)).toBe(before);
    }
  });

  it("is written through a link", async () => {
    const [target, link] = [await saved(await make("old")), join(tempDir(), "latest")];
    symlinkSync(target, link);
    await (await make("new")).saveTo(link);
    expect([lstatSync(link).isSymbolicLink(), (await checkSnapshot(target)).snapshot.name]).toEqual([true, "new"]);
  });

  it("is streamed to when it is a FIFO, whose reader is released after a failure too", async () => {
    const [snapshot, fifo] = [await make("base"), join(tempDir(), "fifo")];
    await must("mkfifo", [fifo]);
    const [whole] = await Promise.all([readFile(fifo), snapshot.saveTo(fifo)]);
    expect(whole.equals(readFileSync(await saved(snapshot)))).toBe(true);

    flipBit(diskOf(snapshot));
    const [part] = await Promise.all([readFile(fifo), expect(snapshot.saveTo(fifo)).rejects.toThrow(/is damaged/)]);
    await expectRefused(part, /truncated/);
  });
});

describe("verification", () => {
  it("fails with a status of its own for each of unrecorded, missing and damaged", async () => {
    const archive = await saved(await make("sound"));
    await unhashed("bare");
    flipBit(diskOf(await make("broken")), 3 * MiB);
    expect((await cli(["verify", "bare"])).status).toBe(5);
    expect((await cli(["verify", "bare", "sound", "--allow-unrecorded"])).status).toBe(0);
    expect((await cli(["verify", "sound", "absent"])).status).toBe(3);
    const { status, stdout } = await cli(["verify", "sound", archive, "bare", "absent", "broken", "--json"]);
    const statuses = JSON.parse(stdout).map((each: { status: string }) => each.status);
    expect([status, statuses]).toEqual([4, ["verified", "verified", "unrecorded", "not_found", "damaged"]]);
  });

  it("catches a hash that was taken out, by the expected digest", async () => {
    const snapshot = await make("base");
    editJson(descriptorOf(snapshot), (it) => (it.state.upper.integrity = null));
    await expect(checkSnapshot("base", { expect: snapshot.digest })).rejects.toThrow(/not the expected/);
  });

  it("checks and inspects an archive without touching the home", async () => {
    const snapshot = await make("base");
    const archive = await saved(snapshot);
    useHome();
    expect((await cli(["inspect", archive, "--verify"])).stdout).toContain(snapshot.digest);
    expect(readdirSync(currentHome())).toEqual([]);
  });

  it("stops a flipped bit at save and at load, unless it is to be salvaged", async () => {
    const snapshot = await make("base");
    const older = await saved(snapshot);
    flipBit(diskOf(snapshot), 3 * MiB);
    await expect(snapshot.saveTo(older)).rejects.toMatchObject(refusal("snapshot_integrity"));
    expect((await checkSnapshot(older)).status).toBe("verified");

    const salvaged = await saved(snapshot, "out.tar", { verify: false });
    await expectRefused(salvaged, /is damaged/);
    await Snapshot.load(salvaged, undefined, { verify: false });
    await expect(checkSnapshot("base")).rejects.toThrow(/is damaged/);
    flipBit(salvaged, 10 * KiB);
    await expect(Snapshot.load(salvaged, tempDir(), { verify: false })).rejects.toThrow(/hash in its inventory/);
  });

  it("takes back whatever list prints", async () => {
    const snapshot = await make("base");
    const [short] = /\b[0-9a-f]{12}\b/.exec((await cli(["list"])).stdout) as string[];
    for (const reference of [short, snapshot.digest, snapshot.path, "base"]) {
      expect((await checkSnapshot(await saved(reference))).snapshot.digest).toBe(snapshot.digest);
      expect((await checkSnapshot(reference)).status).toBe("verified");
    }
    await Snapshot.remove(short);
    expect(await names()).toEqual([]);
  });

  it("covers the whole store with --all, and changes nothing", async () => {
    await childOf(await make("gone"), "orphan");
    await Snapshot.remove("gone", { force: true });
    expect((await cli(["verify", "--all"])).status).toBe(0);
    expect((await cli(["verify", "--all", "--strict"])).status).toBe(3);

    flipBit(diskOf(await make("flipped")));
    writeFileSync(descriptorOf(await make("garbled")), "{");
    mkdirSync(join(currentHome(), "snapshots/.msbsnap-staging-dead"));
    const before = stateOf(currentHome());
    const { status, stdout } = await cli(["verify", "--all", "--json"]);
    expect([status, stateOf(currentHome())]).toEqual([4, before]);
    expect(JSON.parse(stdout)).toMatchObject([
      { target: "flipped", status: "damaged" },
      { target: "orphan", missing: [expect.stringMatching(/^parent/), expect.stringMatching(/^base image/)] },
      { target: "garbled", status: "damaged" },
    ]);
  });
});

describe("deleting", () => {
  it("takes a name to mean the same snapshot as every other command does", async () => {
    const inHome = await make("n");
    const outside = await make("n", (builder) => builder.destDir(tempDir()));
    expect([await names(), (await Snapshot.open("n")).path]).toEqual([["n", "n"], inHome.path]);
    await Snapshot.remove("n");
    expect([existsSync(inHome.path), existsSync(outside.path)]).toEqual([false, true]);
  });

  it("is not misled by the folder that a command runs in", async () => {
    const [first, second] = [tempDir(), tempDir()];
    const create = ["create", "rel", "--from-disk", makeDisk(), "--image", PINNED_IMAGE, "--dest-dir", "out"];
    await cli(create, { cwd: first });
    cpSync(join(first, "out"), join(second, "out"), { recursive: true });
    expect((await cli(["rm", "rel"], { cwd: second })).status).toBe(0);
    expect([first, second].map((folder) => existsSync(join(folder, "out/rel")))).toEqual([false, true]);
  });

  it("spares a folder that has been put to another use, even by force", async () => {
    const snapshot = await make("src", (builder) => builder.destDir(tempDir()));
    const archive = await saved(snapshot);
    rmSync(snapshot.path, { recursive: true });
    mkdirSync(snapshot.path);
    writeFileSync(join(snapshot.path, "main.c"), "int main;");
    const parent = dirname(snapshot.path);

    for (const reference of ["src", snapshot.path, snapshot.digest, snapshot])
      await expect(Snapshot.remove(reference, { force: true })).rejects.toMatchObject(refusal("snapshot_not_found"));
    await expect(make("src", (it) => it.destDir(parent).force())).rejects.toMatchObject(refusal("foreign_files"));
    await expect(Snapshot.load(archive, parent, { force: true })).rejects.toMatchObject(refusal("foreign_files"));
    expect(readdirSync(parent, { recursive: true })).toEqual(["src", "src/main.c"]);
  });

  it("spares another program's snapshot.json", async () => {
    const folder = dirname(fileWith('{"screens":[]}', "snapshot.json"));
    await expect(Snapshot.remove(folder, { force: true })).rejects.toMatchObject(refusal("foreign_files"));
  });

  it.each(["notes.txt", "metadata.json", "manifest.json"])(
    "refuses a snapshot's folder that also has %s",
    async (file) => {
      const copy = join(tempDir(), "copy");
      cpSync((await make("base")).path, copy, { recursive: true });
      writeFileSync(join(copy, file), "{}");
      const refused = refusal("foreign_files", new RegExp(file));
      await expect(Snapshot.remove(copy, { force: true })).rejects.toMatchObject(refused);
      await expect(make("copy", (builder) => builder.destDir(dirname(copy)).force())).rejects.toMatchObject(refused);
      rmSync(join(copy, file));
      await Snapshot.remove(copy);
      expect([existsSync(copy), await names()]).toEqual([false, ["base"]]);
    },
  );

  it("or moving by hand shows at once", async () => {
    const [deleted, moved] = [await make("deleted"), await make("moved")];
    expect(await names()).toEqual(["deleted", "moved"]);
    rmSync(deleted.path, { recursive: true });
    renameSync(moved.path, join(moved.path, "../renamed"));
    expect([await names(), await Snapshot.reindex()]).toEqual([["renamed"], 1]);
    expect((await Snapshot.get(moved.digest)).name).toBe("renamed");
  });

  it.each<[string, (snapshot: Snapshot) => void]>([
    ["a truncated disk", (snapshot) => truncateSync(diskOf(snapshot), 100)],
    ["no disk", (snapshot) => rmSync(diskOf(snapshot))],
    ["a link for a disk", (snapshot) => (rmSync(diskOf(snapshot)), symlinkSync(makeDisk(), diskOf(snapshot)))],
    ["a truncated descriptor", (snapshot) => truncateSync(descriptorOf(snapshot), 100)],
    ["an empty descriptor", (snapshot) => truncateSync(descriptorOf(snapshot), 0)],
  ])("works on a snapshot with %s, which is listed as damaged", async (_, damage) => {
    for (const by of ["name", "path"] as const) {
      const snapshot = await make("base");
      await names();
      damage(snapshot);
      expect((await Snapshot.list())[0].toJSON().damage).toContain(snapshot.path);
      await expect(Snapshot.open("base")).rejects.toMatchObject(refusal("snapshot_integrity"));
      await Snapshot.remove(snapshot[by] as string);
      expect(readdirSync(dirname(snapshot.path))).toEqual([]);
    }
  });
});

describe("a parent", () => {
  it("is guarded against removal and replacement alike, naming its children", async () => {
    const other = await saved(await make("base"));
    useHome();
    const { digest } = await make("base");
    expect([(await childOf("base", "a")).parent, (await childOf("base", "b")).parent]).toEqual([digest, digest]);
    const guarded = refusal("snapshot_has_children", /parent of a, b/);
    await expect(Snapshot.remove("base")).rejects.toMatchObject(guarded);
    await expect(make("base", (builder) => builder.force())).rejects.toMatchObject(guarded);
    await expect(Snapshot.load(other, undefined, { force: true })).rejects.toMatchObject(guarded);

    await Snapshot.remove("base", { force: true });
    await expect(saved("a", "x", { withParents: true })).rejects.toThrow(/chain is broken.*without `withParents`/);
  });
});

describe("names", () => {
  it.each(["two words", "café", "a\nb", "CON", "nul.txt", "x".repeat(129), "", ".hidden", "../up", "a:b", "end."])(
    "are refused, with the rule, when new: %j",
    async (name) => {
      await expect(make(name)).rejects.toMatchObject(refusal("invalid_argument", /not a valid snapshot name\. \w/));
      await expect(loadBytes(Buffer.alloc(0), { name })).rejects.toMatchObject(refusal("invalid_argument"));
      expect(readdirSync(currentHome())).toEqual([]);
    },
  );

  it.each(["two words", "café", "CON", "x".repeat(200)])("still work when old: %j", async (name) => {
    const { path } = await make("base");
    renameSync(path, join(path, "..", name));
    const archive = await saved(name);
    await Snapshot.remove(name);
    expect((await Snapshot.load(archive)).name).toBe(name);
  });
});

describe("files", () => {
  it("are private whatever the umask, and whatever they replace", async () => {
    const root = tempDir();
    useHome(join(root, "home"));
    const archive = join(root, "new/out.tar");
    const loosely = (...args: string[]) =>
      must("sh", ["-c", 'umask 0; exec "$@"', "sh", process.execPath, BIN, ...args]);
    await loosely("create", "base", "--from-disk", makeDisk(), "--image", PINNED_IMAGE);
    await Snapshot.save("base", archive);
    chmodSync(archive, 0o644);
    await loosely("save", "base", archive);
    await loosely("load", archive, join(root, "elsewhere"));
    const paths = readdirSync(root, { recursive: true }).map(String);
    expect(paths).toEqual(expect.arrayContaining(["elsewhere/base/upper.ext4", "home/msbsnap/index-v1.db"]));
    expect(paths.filter((path) => statSync(join(root, path)).mode & 0o077)).toEqual([]);
  });
});

describe("a disk that changes while it is read", () => {
  const CHANGES = [(disk: string) => writeAt(disk, 5 * MiB, noise(9)), (disk: string) => truncateSync(disk, KiB)];

  it.each(CHANGES)("fails create, verify and save, and is not called damage (%#)", async (change) => {
    const changing = (disk: string) => {
      utimesSync(disk, 1, 1);
      return { onProgress: () => change(disk) };
    };
    const [disk, checked, packed, out] = [makeDisk(), await make("checked"), await make("packed"), tempDir()];
    const changed = refusal("source_changed");
    await expect(Snapshot.builder("s").fromDisk(disk, PINNED_IMAGE).create(changing(disk))).rejects.toMatchObject(
      changed,
    );
    await expect(checked.verify(changing(diskOf(checked)))).rejects.toMatchObject(changed);
    await expect(packed.saveTo(join(out, "x"), changing(diskOf(packed)))).rejects.toMatchObject(changed);
    expect([readdirSync(out), readdirSync(dirname(packed.path))]).toEqual([[], ["checked", "packed"]]);
  });
});
