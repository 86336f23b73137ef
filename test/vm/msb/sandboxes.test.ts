import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { currentSettings } from "../../../src/msb/home.js";
import { readSandbox } from "../../../src/msb/sandboxes.js";
import { Sandbox, Snapshot } from "../../../src/sdk/index.js";
import { currentHome, tempDir, useHome } from "../../support/home.js";
import { msb, msbBinary } from "../../support/msb.js";
import { BUSYBOX, loadBusybox, useMicrosandbox } from "../../support/vm.js";

useMicrosandbox();

const offline = (name: string) => Sandbox.builder(name).pullPolicy("never").disableNetwork();
const outFile = (name: string) => join(tempDir(), name);
const snapshotOf = async (sandbox: string, name: string) => (await Sandbox.get(sandbox)).snapshot(name);

async function shell(sandbox: Sandbox, script: string) {
  const output = await sandbox.shell(`set -e; ${script}`);
  expect(output.code, output.stderr()).toBe(0);
  return output.stdout();
}

/** Boots `name` from a snapshot, runs a script in it, and stops it. */
async function runFrom(snapshot, name: string, script: string) {
  const sandbox = await offline(name).fromSnapshot(snapshot).create();
  try {
    return await shell(sandbox, script);
  } finally {
    await sandbox.stop();
  }
}

/** As if on another machine: nothing of the last home is left. */
function moveToEmptyHome() {
  rmSync(currentHome(), { recursive: true });
  useHome();
}

const SECRET = randomBytes(16).toString("hex");
const DATA_BYTES = 2 << 20;
const CHECK_DATA = "sha256sum -cs /root/data.sum";

/** A guest that wrote files and deleted a secret, saved with its image from a home that is gone. */
const base = { archive: outFile("base.tar.zst"), digest: "", secretIn: { exact: false, plain: true } };

beforeAll(async () => {
  await loadBusybox();
  const sandbox = await offline("origin").image(BUSYBOX).create();
  await shell(
    sandbox,
    `cd /root; echo base > note; head -c ${DATA_BYTES} /dev/urandom > data; sha256sum /root/data > data.sum
     rm /bin/vi; echo ${SECRET} > secret; sync; rm secret`,
  );
  await sandbox.stop();
  const plain = await Snapshot.builder("base").fromSandbox("origin").recordIntegrity().create();
  const exact = await Snapshot.builder("exact").fromSandbox("origin").exact().create();
  for (const [kind, snap] of Object.entries({ plain, exact })) {
    const tar = outFile("disk.tar");
    await snap.saveTo(tar, { plainTar: true });
    base.secretIn[kind] = readFileSync(tar).includes(SECRET);
  }
  await plain.saveTo(base.archive, { withImage: true });
  base.digest = plain.digest;
  moveToEmptyHome();
});

test("a secret that the guest deleted is on its disk, but not in the snapshot", () => {
  expect(base.secretIn).toEqual({ exact: true, plain: false });
});

test("an archive boots offline in an empty home, and so does its child, sent as a delta", async () => {
  const loaded = await Snapshot.load(base.archive);
  const script = `${CHECK_DATA}; [ ! -e /bin/vi ]; [ ! -e /root/secret ]; cat /root/note; echo child > /root/note`;
  expect(await runFrom(loaded, "work", script)).toBe("base\n");
  const child = await snapshotOf("work", "child");
  expect(child.parent).toBe(base.digest);
  const delta = outFile("child.delta");
  await child.saveTo(delta, { since: "base" });
  expect(statSync(delta).size).toBeLessThan(DATA_BYTES / 4);

  moveToEmptyHome();
  await Snapshot.load(base.archive);
  expect((await Snapshot.load(delta)).digest).toBe(child.digest);
  expect(await runFrom("child", "work", `${CHECK_DATA}; cat /root/note`)).toBe("child\n");
});

test("a running sandbox is refused; once crashed, it is captured with what it had synced", async () => {
  await Snapshot.load(base.archive);
  const sandbox = await offline("work").fromSnapshot("base").create();
  // Syncing only the file leaves its metadata in the journal.
  await shell(sandbox, "echo survived > /root/late; sync /root/late /root");
  await expect(snapshotOf("work", "early")).rejects.toMatchObject({ code: "sandbox_running" });
  process.kill(readSandbox(currentSettings().home, "work").pid, "SIGKILL");
  await expect.poll(async () => (await Sandbox.get("work")).status, { timeout: 60_000, interval: 500 }).toBe("crashed");
  const crashed = await snapshotOf("work", "crashed");
  const archive = outFile("crashed.tar.zst");
  await crashed.saveTo(archive, { withImage: true });

  moveToEmptyHome();
  expect(await runFrom(await Snapshot.load(archive), "work", `${CHECK_DATA}; cat /root/late`)).toBe("survived\n");
});

test("a sandbox cannot start during its capture, and its lineage ends with it", async () => {
  await Snapshot.load(base.archive);
  await runFrom("base", "work", "echo second > /root/note");
  let attempt;
  const onProgress = () => void (attempt ??= spawnSync(msbBinary(), ["start", "work"], { encoding: "utf8" }));
  const replaced = await Snapshot.builder("base").fromSandbox("work").force().create({ onProgress });
  expect(attempt).toMatchObject({ status: 1, stderr: expect.stringMatching(/lock|runtime|running/) });
  // It took the place of its own parent, which it therefore must not name.
  expect(replaced.parent).toBeNull();

  // The sandbox starts again, and needs no snapshot for that.
  const again = await offline("work").fromSnapshot(base.digest).connectOrCreate();
  expect(await shell(again, "cat /root/note")).toBe("second\n");
  await again.stop();

  await Snapshot.load(base.archive, undefined, { name: "first" });
  expect((await snapshotOf("work", "related")).parent).toBe(base.digest);
  await (await offline("work").replace().image(BUSYBOX).create()).stop();
  expect((await snapshotOf("work", "unrelated")).parent).toBeNull();
});

test("a snapshot crosses to msb 0.7.2 and back", async () => {
  const newer = (...args: string[]) => msb(args, "0.7.2");
  await newer("ls");
  await Snapshot.load(base.archive);
  await newer("restore", "base", "--name", "work", "--no-net");
  const script = `${CHECK_DATA}; cat /root/note; echo newer > /root/note`;
  expect(await newer("exec", "work", "--", "sh", "-ec", script).finally(() => newer("stop", "work"))).toBe("base\n");
  // That write is in a qcow2 layer, which msb 0.6 cannot read.
  const archive = outFile("theirs.msb");
  await newer("snapshot", "create", "theirs", "--from-sandbox", "work");
  await newer("snapshot", "save", "work:theirs", archive, "--with-image");

  moveToEmptyHome();
  await msb(["ls"]);
  expect(await runFrom(await Snapshot.load(archive), "work", `${CHECK_DATA}; cat /root/note`)).toBe("newer\n");
});

test("the calls in microsandbox's snapshot reference work in turn", async () => {
  const name = "after-pip-install";
  process.chdir(tempDir());
  await loadBusybox();
  await shell(await offline("baseline").image(BUSYBOX).create(), "echo installed > /root/pip");

  const h = await Sandbox.get("baseline");
  await h.stop();
  const snap = await h.snapshot(name);
  expect(await runFrom(name, "worker", "cat /root/pip")).toBe("installed\n");
  expect((await Snapshot.open(name)).digest).toBe(snap.digest);
  expect(await Snapshot.get(name)).toMatchObject({ digest: snap.digest, createdAt: new Date(snap.createdAt) });
  expect(await Snapshot.list()).toMatchObject([{ name, sizeBytes: snap.sizeBytes }]);
  expect((await snap.verify()).upper).toEqual({ kind: "notRecorded" });
  await Snapshot.remove(name, { force: true });

  const labelled = await Snapshot.builder(name)
    .fromSandbox("baseline")
    .label("stage", "post-deps")
    .recordIntegrity()
    .create();
  expect((await labelled.verify()).upper.kind).toBe("verified");
  await Snapshot.builder("baseline-v2").fromSandbox("baseline").force().recordIntegrity().create();
  expect(await Snapshot.reindex()).toBe(2);
  await Snapshot.save(name, "./baseline.tar.zst", { withImage: true });
  await labelled.saveTo("./baseline.tar.zst", { withImage: true });
  const handle = await Snapshot.get(name);
  expect((await handle.open()).labels).toEqual([["stage", "post-deps"]]);
  await handle.remove({ force: false });
  expect((await Snapshot.load("./baseline.tar.zst")).digest).toBe(labelled.digest);
});
