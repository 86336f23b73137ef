// What we capture in a home of msb 0.7, held against what real msb captures and restores.
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { currentSettings } from "../../../../../src/msb/home.js";
import { readSandbox } from "../../../../../src/msb/sandboxes.js";
import { checkSnapshot, Snapshot } from "../../../../../src/sdk/index.js";
import { editJson } from "../../../../support/archives.js";
import { makeDisk, MiB, noise, stateOf } from "../../../../support/disks.js";
import { currentHome, tempDir, useHome } from "../../../../support/home.js";
import { IMAGE, msb, packImage, stoppedSandbox, writeGuestFiles } from "../../../../support/msb.js";
import { cli, cliJson, must } from "../../../../support/process.js";
import {
  descriptorAt,
  editLayers,
  expectSameDisk,
  msbCapture,
  newer,
  newSandbox,
  recordLaunch,
  restoredSandbox,
  sandboxFolder,
} from "../../../../support/sandboxes.js";

const capture = (name: string, sandbox = "box") => Snapshot.builder(name).fromSandbox(sandbox).recordIntegrity();
const configOf = (name: string) => readSandbox(currentSettings().home, name).config;
/** Without what differs between any two captures. */
const lasting = (path: string) =>
  JSON.parse(
    readFileSync(join(path, "snapshot.json"), "utf8")
      .replaceAll(/"(snap|layer|vol)_[0-9a-f]{32}"/g, '"$1"')
      .replace(/"created_at":"[^"]*"/, '"created_at":""')
      .replace(/"parent":[^,]*/, '"parent":null'),
  );

describe("a capture in a home of msb 0.7", () => {
  it("says what msb's own says, and msb lists it and restores it by name, as the right user", async () => {
    await newSandbox("box", "--user", "1000");
    const ours = await capture("mine").label("a", "b").exact().create();
    const theirs = await msbCapture("theirs", "box", "--integrity", "--label", "a=b");
    expect(lasting(ours.path)).toEqual(lasting(theirs));
    expect(readFileSync(join(ours.path, "metadata.json"))).toEqual(readFileSync(join(theirs, "metadata.json")));
    expect(await newer("snapshot", "ls", "--format", "json")).toContain(ours.digest);
    await newer("snapshot", "verify", "mine");
    await restoredSandbox("again", "mine");
    expect(configOf("again")).toMatchObject({ runtime: { user: "1000" }, snapshot_parent: basename(ours.path) });
  });

  it("takes msb's command lines", async () => {
    await newSandbox("box");
    const named = await cliJson(["create", "s", "--sandbox", "box", "--group", "g", "--guest-flush", "skip"]);
    expect(named.name).toBe("g:s");
    expect((await cliJson(["create", "--from-sandbox", "box", "--integrity"])).name).toMatch(/^box:msb-[0-9a-f]{8}$/);
    const outside = tempDir();
    expect(dirname((await cliJson(["create", "t", "--from", "box", "--dest-dir", outside])).path)).toBe(`${outside}/t`);
    const before = stateOf(join(currentHome(), "snapshots"));
    for (const [flags, said] of [
      [["--full"], "memory"],
      [["--guest-flush", "required"], "flush"],
      [["--plain-tar"], "-o"],
      [["--layered", "--msb", "0.6"], "layers"],
      [["-o", join(outside, "a.msb"), "--group", "g"], "--group"],
    ] as const) {
      const { status, stderr } = await cli(["create", "no", "--from", "box", ...flags]);
      expect([status === 0, stderr]).toEqual([false, expect.stringContaining(said)]);
    }
    expect(stateOf(join(currentHome(), "snapshots"))).toEqual(before);
  });

  it("joins one line of descent with msb's, also when they race", async () => {
    await newSandbox("box");
    const first = await capture("first").create();
    const second = await msbCapture("second", "box");
    expect(descriptorAt(second).parent).toBe(basename(first.path));
    const racing = await Promise.all(
      [0, 1, 2].flatMap((turn) => [
        cliJson(["create", `ours${turn}`, "--from", "box", "--group", "box"]).then(({ path }) => path),
        msbCapture(`theirs${turn}`, "box"),
      ]),
    );
    const childOf = new Map(racing.map((path) => [descriptorAt(path).parent, basename(path)]));
    let last = basename(second);
    for (let step = 0; step < racing.length; step++) last = childOf.get(last);
    expect(last).toBeDefined();
    expect(basename((await Snapshot.get("box")).path)).toBe(last);
    // One that replaces its own parent must not name it.
    await capture("last").create();
    expect(descriptorAt((await capture("last").force().create()).path).parent).toBe(last);
  });

  it("keeps a flat root, and lists the mounts that it leaves out", async () => {
    await newSandbox("box", "--volume", `${tempDir()}:/host/`, "--tmpfs", "/scratch");
    const { path } = await capture("mounts").create();
    expect(descriptorAt(path)).toMatchObject({
      requires: [],
      extensions: { "microsandbox.external-mounts": { guest_paths: ["/host"] } },
    });

    // msb makes a flat root only of an image that it pulls, but it restores one from any snapshot.
    const flat = join(tempDir(), "flat");
    await must("cp", ["-r", path, flat]);
    editJson(join(flat, "snapshot.json"), (descriptor) => (descriptor.root_disk.layout = "flat"));
    const layers = await restoredSandbox("flat", flat);
    await editLayers(layers, (raw) => writeGuestFiles(raw, { "a.txt": "flat" }));
    recordLaunch("flat", layers, undefined, { layout: "flat-root", device_id: "vda" });
    const ours = await capture("ours", "flat").exact().create();
    expect(descriptorAt(ours.path).root_disk).toEqual({ layout: "flat" });
    await expectSameDisk(ours.path, layers.at(-1));
    await expect(capture("old", "flat").msb("0.6").create()).rejects.toThrow("a flat root disk");
  });
});

describe("a default user, written for msb 0.6,", () => {
  it("is refused where the home's msb would keep it, and announced where it would not", async () => {
    await stoppedSandbox("box", {}, ["--user", "1000", "--root-disk", "128M"]);
    expect((await capture("announced").create()).toJSON().notes).toEqual([expect.stringContaining("--user 1000")]);
    await newer("ls");
    await expect(capture("lost").msb("0.6").create()).rejects.toThrow('the default user "1000"');
    const archive = capture("lost").msb("0.6").createArchive(join(tempDir(), "lost.tar.zst"));
    await expect(archive).rejects.toThrow('the default user "1000"');
  });

  it("is no loss when it is the image's own", async () => {
    await msb(["load", "-i", await packImage(IMAGE, [tempDir()], { User: "app" })], "0.7.2");
    await newSandbox("box", "--user", "app");
    expect((await capture("s").msb("0.6").create()).toJSON()).toMatchObject({ generation: "0.6", notes: [] });
  });
});

describe("owned volumes", () => {
  const SECRET = "a deleted secret";
  const volumeOf = (sandbox: string, start: string) => {
    const parent = join(sandboxFolder(sandbox), "owned-volumes");
    return join(
      parent,
      readdirSync(parent).find((name) => name.startsWith(start)),
    );
  };

  async function withVolumes() {
    await newSandbox("box", "--mount-owned", "/srv/dätä.and/more", "--mount-owned", "/db:kind=disk,size=128M");
    const data = join(volumeOf("box", "srv"), "data");
    mkdirSync(join(data, "sub/empty"), { recursive: true });
    writeFileSync(join(data, "sub/a"), "same", { mode: 0o640 });
    for (const [name, content] of [
      ["twin", "same"],
      ["nothing", ""],
    ])
      writeFileSync(join(data, name), content);
    writeFileSync(Buffer.from(`${data}/not-utf8-\xff`, "latin1"), noise(5000));
    makeDisk(undefined, join(data, "sparse"));
    linkSync(join(data, "sub/a"), join(data, "alias"));
    symlinkSync("/etc/passwd", join(data, "link"));
    await must("setfattr", ["-n", "user.note", "-v", "kept", join(data, "twin")]);
    // With a later time of access, reading a file leaves its times alone.
    await must("find", [data, "-exec", "touch", "-ah", "-d", "tomorrow", "{}", "+"]);
    await must("touch", ["-m", "-d", "1969-12-31 00:00:00.25", join(data, "nothing")]);
    const disk = join(volumeOf("box", "db"), "disk.raw");
    await writeGuestFiles(disk, { rows: "rows", secret: SECRET });
    await must("debugfs", ["-w", "-R", "rm /upper/secret", disk]);
    return { data, disk };
  }

  it("are recorded as msb records them, and come back through its restore", async () => {
    const { data } = await withVolumes();
    const ours = await capture("mine").exact().create();
    const archive = join(tempDir(), "mine.msb");
    await capture("packed").createArchive(archive);
    expect(lasting(ours.path)).toEqual(lasting(await msbCapture("theirs", "box", "--integrity")));
    expect((await checkSnapshot("mine")).status).toBe("verified");

    await newer("snapshot", "load", archive, "--group", "packed");
    for (const name of ["mine", "packed"]) {
      await newer("snapshot", "verify", name);
      await restoredSandbox(name, name);
      await must("diff", ["-r", "--no-dereference", data, join(volumeOf(name, "srv"), "data")]);
    }
    await expect(capture("old").msb("0.6").create()).rejects.toThrow(/owned volumes \(.*\/db/);
  });

  it("are read through their layers, without deleted data", async () => {
    const { disk } = await withVolumes();
    // msb's capture seals the volume's disk, and puts a layer over it.
    await msbCapture("theirs", "box");
    const head = readdirSync(dirname(disk)).find((file) => file.endsWith(".qcow2"));
    await editLayers([disk, join(dirname(disk), head)], (raw) => writeGuestFiles(raw, { later: "later rows" }));
    const { path } = await capture("mine").create();
    const { generation } = descriptorAt(path).extensions["microsandbox.owned-volumes"].find(
      ({ data }) => data.kind === "disk",
    ).data;
    const copy = join(path, "layers", `${generation.head}.raw`);
    expect(await must("debugfs", ["-R", "cat /upper/later", copy])).toBe("later rows");
    expect([disk, copy].map((file) => readFileSync(file).includes(SECRET))).toEqual([true, false]);
  });

  it("are refused by name when they hold what msb cannot restore", async () => {
    await newSandbox("box", "--mount-owned", "/data");
    await must("mkfifo", [join(volumeOf("box", "data"), "data/pipe")]);
    await expect(capture("s").create()).rejects.toThrow('/data of sandbox box cannot be captured: "/pipe" is a pipe');
    expect(await Snapshot.list()).toEqual([]);
  });
});

describe("a capture into an archive", () => {
  it.each(["0.6", "0.7"] as const)("for msb %s holds what save would write, and installs nothing", async (line) => {
    const disk = await newSandbox("box");
    await writeGuestFiles(disk, { data: noise(MiB), zeros: Buffer.alloc(MiB), secret: "a deleted secret" });
    await must("debugfs", ["-w", "-R", "rm /upper/secret", disk]);
    const [archive, again] = ["a.tar", "b.tar"].map((name) => join(tempDir(), name));
    const flags = ["create", "s", "--from", "box", "--msb", line, "--label", "a=b", "--with-image", "-o"];
    const made = await cliJson([...flags, archive]);
    expect(existsSync(join(currentHome(), "snapshots"))).toBe(false);
    expect(readFileSync(archive).includes("a deleted secret")).toBe(false);
    if (line === "0.7") expect(descriptorAt(await msbCapture("next", "box")).parent).toBe(made.id);

    const kept = readFileSync(archive);
    expect((await cli([...flags, archive])).stderr).toContain("--force");
    expect(readFileSync(archive).equals(kept)).toBe(true);
    const piped = await cli([...flags, "-"]);

    useHome();
    expect((await Snapshot.load(archive)).digest).toBe(made.digest);
    await Snapshot.save("s", again, { withImage: true });
    expect(readFileSync(again).equals(kept)).toBe(true);
    useHome();
    const version = line === "0.6" ? "0.6.18" : "0.7.2";
    writeFileSync(again, piped.bytes);
    const loaded = (await msb(["snapshot", "load", again], version)).trim().split("\n").at(-1);
    expect(await msb(["snapshot", "verify", loaded], version)).toContain("blake3:");
  });
});

// These releases cannot be run here. The files are laid out as their source and their changelogs say.
describe("a sandbox of msb 0.7.12 or later", () => {
  const setState = (state: object) =>
    writeFileSync(join(sandboxFolder("work"), "state-layout.json"), JSON.stringify(state));
  const READY = { schema: "microsandbox.protected-layout/1", phase: "ready" };

  it("is captured from where its layers were moved to, whatever is left in runtime/", async () => {
    await newSandbox("box");
    const stale = await restoredSandbox("work", (await capture("base").create()).path);
    recordLaunch("work", stale);
    const moved = ["layer-000.raw", "layer-001.qcow2"].map((file) => `.storage-migration/root-0a1b/${file}`);
    const layers = moved.map((file) => join(sandboxFolder("work"), file));
    mkdirSync(dirname(layers[0]), { recursive: true });
    for (const [index, file] of stale.entries()) await must("cp", [file, layers[index]]);
    await must("qemu-img", ["rebase", "-u", "-F", "raw", "-b", "layer-000.raw", layers[1]]);
    await editLayers(layers, (raw) => writeGuestFiles(raw, { "a.txt": "after the move" }));
    setState(READY);
    await expect(capture("s", "work").create()).rejects.toThrow("have been moved");
    for (const paths of [moved, layers]) {
      recordLaunch("work", paths, "root-disk.json");
      await expectSameDisk((await capture("s", "work").exact().force().create()).path, layers[1]);
    }
  });

  it("is refused when we do not know its schema or its phase", async () => {
    const disk = await newSandbox("work");
    const expectRefusal = (text: string) =>
      expect(capture("s", "work").create()).rejects.toMatchObject({
        code: "unsupported",
        message: expect.stringContaining(text),
      });
    recordLaunch("work", [disk], undefined, { schema: "microsandbox.upgrade-required/protected-state" });
    await expectRefusal("upgrade-required");
    setState({ ...READY, phase: "preparing" });
    await expectRefusal('"preparing"');
    setState({ schema: "microsandbox.protected-layout/migrating-2" });
    await expectRefusal("migrating-2");
    setState({ phase: "ready" });
    await expectRefusal("schema");
    setState(READY);
    recordLaunch("work", [disk], "root-disk.json", { schema: "microsandbox.runtime-root-disk/2" });
    await expectRefusal("runtime-root-disk/2");
    expect(await Snapshot.list()).toEqual([]);
    recordLaunch("work", [disk], "root-disk.json");
    await expectSameDisk((await capture("s", "work").exact().create()).path, disk);
  });
});
