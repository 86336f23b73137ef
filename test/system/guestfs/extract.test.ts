import * as fs from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { extractFiles } from "../../../src/sdk/index.js";
import { snapshotOf } from "../../support/ext4.js";
import { census, inFolder, writeAll } from "../../support/guests.js";
import { tempDir } from "../../support/home.js";
import { copyOf, makeDisk, mounted } from "../../support/mounted.js";
import { BIN, cli, must, run } from "../../support/process.js";

const CAPABILITY = "0x0100000200200000000000000000000000000000";
const OLD = "2001-02-03T04:05:06.789Z";
const namesIn = (folder: string) => Object.keys(census(folder));
const modeOf = (...path: string[]) => fs.lstatSync(join(...path)).mode & 0o7777;

let [disk, snapshot, outside] = ["", "", ""];
let many: ReturnType<typeof census>;

beforeAll(async () => {
  outside = tempDir();
  writeAll(outside, { victim: "safe" });
  // Without checksums, so that a test can forge a name.
  disk = await makeDisk(["-O", "^metadata_csum"]);
  await mounted(disk, async (upper) => {
    await inFolder(
      upper,
      `
      mkdir -p app/sub powers links later/out locked/inner many/{0,1,2} forged
      echo one > app/one; echo two > app/sub/two; chmod 666 app/one; touch -d ${OLD} app/one app/sub
      echo old > app/ancient; touch -d @-86400 app/ancient; echo x > forged/aaaaaaaaaaaa
      cd powers; echo x > suid; echo x > capable; chown 7:8 suid; chmod 6755 suid; mknod null c 1 3; mkfifo pipe
      setfattr -n security.capability -v ${CAPABILITY} capable; setfattr -n user.a=b -v kept capable; cd ..
      ln -s ${outside} links/out; ln -s ${outside}/victim links/victim; ln -s ../../../.. links/up
      echo evil > later/out/victim; echo evil > later/victim
      echo in > locked/inner/file; setfattr -n user.note -v hi locked/inner/file; chown -R 9:9 locked
      chmod 444 locked/inner/file; chmod 0 locked/inner; chmod 555 locked
      mkdir deep; cd deep; echo top > top; for each in $(seq 18); do mkdir $(printf '%0250d' 0); cd 0*; done; echo x > end`,
    );
    for (let index = 0; index < 1500; index++)
      fs.writeFileSync(join(upper, `many/${index % 3}/${index}`), `${index} `.repeat(index), {
        mode: 0o400 + (index % 64),
      });
    await inFolder(upper, "chown -R 5:6 many/1; ln many/0/3 many/2/twin");
    many = census(join(upper, "many"));
  });
  snapshot = await snapshotOf(disk);
});

describe("a destination", () => {
  test("gets many files whole, with their modes, owners and links", async () => {
    const out = join(tempDir(), "out");
    await must("sh", ["-c", 'umask 027; "$@"', "sh", process.execPath, BIN, "extract", snapshot, "/many", out]);
    expect(census(out)).toEqual(many);
  });

  test("keeps times to the millisecond, also before 1970", async () => {
    const out = tempDir();
    expect(await extractFiles(snapshot, "/app", out)).toMatchObject({ path: out, entries: 5, sizeBytes: 12 });
    const times = ["one", "sub", "ancient"].map((name) => fs.statSync(join(out, name)).mtime.toISOString());
    expect(times).toEqual([OLD, OLD, "1969-12-31T00:00:00.000Z"]);
    expect([modeOf(out), modeOf(out, "one")]).toEqual([0o700, 0o666]);
  });

  test("of a file is its new name, or the folder to put it in", async () => {
    const out = tempDir();
    await extractFiles(snapshot, "/app/one", out);
    await extractFiles(snapshot, "/app/one", join(out, "other"));
    for (const absent of ["none/", "none/deeper"])
      await expect(extractFiles(snapshot, "/app/one", join(out, absent))).rejects.toThrow("There is no folder");
    expect(namesIn(out)).toEqual(["/one", "/other"]);
  });

  test("is left as it was when a name is taken, unless forced", async () => {
    const out = tempDir();
    writeAll(out, { "sub/two": "mine", "sub/kept": "mine" });
    const before = census(out);
    expect(await cli(["extract", snapshot, "/app", out])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("sub/two exists"),
    });
    expect(census(out)).toEqual(before);
    await extractFiles(snapshot, "/app", out, { force: true });
    expect(namesIn(out)).toEqual(["/ancient", "/one", "/sub", "/sub/kept", "/sub/two"]);
    expect(fs.readFileSync(join(out, "sub/two"), "utf8")).toBe("two\n");
  });

  test("never loses a folder to a file", async () => {
    const out = tempDir();
    writeAll(out, { "one/precious": "mine" });
    await expect(extractFiles(snapshot, "/app", out, { force: true })).rejects.toThrow("is a folder");
    expect(namesIn(out)).toEqual(["/one", "/one/precious"]);
  });

  test("is left as it was when another filesystem is mounted in it", async () => {
    const out = tempDir();
    fs.mkdirSync(join(out, "sub"));
    await must("mount", ["-t", "tmpfs", "none", join(out, "sub")]);
    try {
      await expect(extractFiles(snapshot, "/app", out)).rejects.toThrow("sub is on another filesystem");
      expect(namesIn(out)).toEqual(["/sub"]);
    } finally {
      await must("umount", [join(out, "sub")]);
    }
  });

  test("that does not allow a kind of file gets the rest", async () => {
    const out = tempDir();
    const args = ["--bounding-set=-mknod", process.execPath, BIN, "extract", snapshot, "/powers", out];
    const { status, stdout } = await run("setpriv", [...args, "--privileged", "--json"]);
    expect([status, JSON.parse(stdout).refused]).toEqual([1, ["/powers/null"]]);
    expect(namesIn(out)).toEqual(["/capable", "/pipe", "/suid"]);
  });

  test("is left empty by an abort", async () => {
    const [out, stop] = [tempDir(), new AbortController()];
    const options = { signal: stop.signal, onProgress: () => stop.abort(new Error("enough")) };
    await expect(extractFiles(snapshot, "/many", out, options)).rejects.toThrow("enough");
    expect(namesIn(out)).toEqual([]);
  });

  test("that cannot take a name gets the rest, and the command fails", async () => {
    const out = tempDir();
    const { status, stdout } = await cli(["extract", snapshot, "/deep", out, "--json"]);
    expect([status, JSON.parse(stdout).refused.length, fs.existsSync(join(out, "top"))]).toEqual([1, 1, true]);
  });

  test("of a user without root gets folders that the guest had locked", async () => {
    const out = tempDir();
    const script = `
      const { extractFiles } = await import(process.argv[1]);
      await extractFiles(process.argv[2], "/locked", process.argv[3] + "/as-root");
      process.setgid(4321), process.setuid(4321);
      await extractFiles(process.argv[2], "/locked", process.argv[3] + "/locked");`;
    await must("chmod", ["-R", "a+rwX", out, join(snapshot, ".."), process.env.MSB_HOME]);
    await must(process.execPath, [
      "--input-type=module",
      "-e",
      script,
      join(BIN, "../../dist/index.js"),
      snapshot,
      out,
    ]);
    expect(census(out)).toMatchObject({
      "/as-root/inner/file": { owner: [9, 9] },
      "/locked": { mode: "0o40555", owner: [4321, 4321] },
      "/locked/inner": { mode: "0o40000" },
      "/locked/inner/file": { mode: "0o100444", xattrs: { "user.note": "6869" } },
    });
  });
});

describe("a guest that is not trusted", () => {
  test.each(["folder", "tar"])("makes no device, setuid file or capability by way of a %s", async (how) => {
    const out = tempDir();
    const { stderr, bytes } = await cli(["extract", snapshot, "/powers", how === "tar" ? "-" : join(out, "powers")]);
    if (how === "tar") await must("tar", ["-xp", "--xattrs", "--xattrs-include=*", "-C", out], { input: bytes });
    const found = census(join(out, "powers"));
    expect(Object.keys(found)).toEqual(["/capable", "/pipe", "/suid"]);
    expect(found["/suid"]).toMatchObject({ mode: "0o100755", owner: [7, 8] });
    expect(found["/capable"].xattrs).toEqual({ "user.a=b": "6b657074" });
    expect(stderr.match(/--privileged keeps: 1\./g)).toHaveLength(3);
  });

  test("makes them when that is asked for", async () => {
    const out = tempDir();
    await expect(extractFiles(snapshot, "/powers/null", out)).rejects.toThrow("is a character-device");
    await extractFiles(snapshot, "/powers", out, { privileged: true });
    expect(census(out)).toMatchObject({
      "/null": { device: 259 },
      "/suid": { mode: "0o106755", owner: [7, 8] },
      "/capable": { xattrs: { "security.capability": CAPABILITY.slice(2) } },
    });
  });

  test.each([
    ["flat", "cd ..; rmdir upper", "trusted.overlay.opaque"],
    ["overlaid", ":", "trusted.overlay.overlay.opaque"],
  ])("keeps the records of its own overlays on a %s root, when that is asked for", async (_, prepare, stored) => {
    const [own, out] = [await makeDisk(), tempDir()];
    await mounted(own, (upper) =>
      inFolder(upper, `${prepare}; mkdir -p var/layer; setfattr -n ${stored} -v y var/layer`),
    );
    await extractFiles(await snapshotOf(own), "/var", out, { privileged: true });
    expect(census(out)["/layer"].xattrs).toEqual({ "trusted.overlay.opaque": "79" });
  });

  test("cannot write through symlinks that an earlier copy left", async () => {
    const [out, before] = [tempDir(), census(outside)];
    await extractFiles(snapshot, "/links", out);
    expect(fs.readlinkSync(join(out, "out"))).toBe(outside);
    await expect(extractFiles(snapshot, "/later", out)).rejects.toThrow("exists");
    await extractFiles(snapshot, "/later", out, { force: true });
    expect(namesIn(out)).toEqual(["/out", "/out/victim", "/up", "/victim"]);
    expect(census(outside)).toEqual(before);
  });

  test.each(["../../escape", "aaaaaa\0aaaaa"])("cannot forge the name %j", async (name) => {
    const [forged, parent] = [await copyOf(disk), tempDir()];
    const bytes = fs.readFileSync(forged);
    for (let at; (at = bytes.indexOf("aaaaaaaaaaaa")) !== -1;) bytes.write(name, at);
    fs.writeFileSync(forged, bytes);
    const path = await snapshotOf(forged);
    for (const destination of [join(parent, "out"), "-"])
      expect(await cli(["extract", path, "/forged", destination])).toMatchObject({ status: 4, stdout: "" });
    expect(namesIn(parent)).toEqual([]);
  });

  test("cannot send a tar stream to a terminal", async () => {
    const env = { NODE: process.execPath, BIN, REF: snapshot };
    const shown = await run("script", ["-qec", '"$NODE" "$BIN" extract "$REF" /app -', "/dev/null"], { env });
    expect(shown).toMatchObject({ status: 2, stdout: expect.stringContaining("is a terminal") });
  });
});
