import {
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { currentSettings } from "../../../src/msb/home.js";
import { profileRetention } from "../../../src/profile/cache/retention.js";
import {
  BootFailedError,
  BuildFailedError,
  ensure,
  ImageNotFoundError,
  profileStatus,
  readBuildLog,
  SnapshotIntegrityError,
  SourceChangedError,
  StateError,
} from "../../../src/sdk/index.js";
import { cacheFakeImage, FAKE_IMAGE, gate, shell, useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { currentHome, fixture, tempDir, useHome } from "../../support/home.js";
import { BIN, cli, cliJson, start } from "../../support/process.js";

const MAX_AGE = "SANDBOX_SNAPSHOT_FLOATING_MAX_AGE_MS";
const DAY = 86_400_000;
const npm = (version) => ({ dependencies: [{ type: "npm", package: "left-pad", version }] });
const inHome = (folder) => (existsSync(join(currentHome(), folder)) ? readdirSync(join(currentHome(), folder)) : []);
const snapshots = () => inHome("snapshots").filter((name) => !name.startsWith("."));
const leftovers = () => [...inHome("sandboxes"), ...inHome("msbsnap/profiles/builders")];
const until = (condition) => vi.waitUntil(condition, { timeout: 50_000 });

/** Starts a call, and resolves once it is waiting for another's build. */
async function waiter(file, options = {}) {
  let waiting = false;
  const result = ensure(file, { ...options, onPhase: ({ phase }) => (waiting ||= phase === "waiting_for_lock") });
  const settled = result.catch((error) => error);
  await until(() => waiting);
  return { settled };
}

let fake: ReturnType<typeof useFakeBuilder>;
beforeEach(() => void (fake = useFakeBuilder()));
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

describe("finding and building", () => {
  test("a miss builds a labelled snapshot with integrity, and the next call finds it", async () => {
    const file = writeProfile({ ...npm("1.3.0"), postinstall: [shell("echo out; echo err >&2; printf last")] });
    const [phases, lines] = [[], []];
    const options = { onPhase: ({ phase }) => phases.push(phase), onLog: (line) => lines.push(line) };
    expect(await profileStatus(file)).toMatchObject({ fresh: false, reason: "cache_miss", digest: null });
    expect(await readBuildLog(file)).toBeNull();

    const built = await ensure(file, options);
    expect(built).toMatchObject({ outcome: "rebuilt", reason: "cache_miss", versions: { "npm left-pad": "1.0.0" } });
    const descriptor = JSON.parse(readFileSync(join(built.path, "snapshot.json"), "utf8"));
    expect(descriptor.labels["msbsnap.profile"]).toBe(built.profileHash);
    expect(descriptor.state.upper.integrity.root).toMatch(/^blake3:/);
    expect(lines.join("\n")).toContain("\nout\nerr\nlast\n");
    expect(await readBuildLog(file)).toBe(`${lines.join("\n")}\n`);
    expect(leftovers()).toEqual([]);

    expect(await ensure(file, options)).toEqual({ ...built, outcome: "cache_hit", reason: null });
    expect(await profileStatus(file)).toMatchObject({ fresh: true, reason: null, digest: built.digest });
    expect(phases).toEqual(["resolve_start", "building_snapshot", "build_complete", "resolve_start", "cache_hit"]);
    expect(fake.boots()).toHaveLength(1);
  });

  test("an empty profile means the plain image, cached or not", async () => {
    const result = await ensure({ image: "localhost/absent:1", pullPolicy: "never", plugins: [{}] });
    expect(result).toMatchObject({ outcome: "no_profile", image: "localhost/absent:1", digest: null, path: null });
    expect(fake.boots()).toEqual([]);
  });

  test("the builder follows the profile and SANDBOX_VCPUS, and runs the steps in order", async () => {
    vi.stubEnv("SANDBOX_VCPUS", "3");
    const dependencies = [...npm("1.3.0").dependencies, { type: "system", package: "jq" }];
    const postinstall = [{ ...shell('test "$A" = "b c"'), sudo: true }, { cmd: "true" }];
    await ensure(writeProfile({ dependencies, postinstall, diskMiB: 512, env: { A: "b c" } }));
    expect(fake.boots()).toMatchObject([
      { image: FAKE_IMAGE, cpus: "3", memory: "6144M", "root-disk": "512M", "no-net": true, pull: "never" },
    ]);
    const steps = fake.commands().filter(({ script }) => /install|exec/.test(script));
    expect(steps.map(({ args, user }) => [args[0], user])).toEqual([
      ["jq", "0"],
      ["left-pad@1.3.0", "0"],
      ["sh", "0"],
      ["true", undefined],
    ]);
  });

  test("says which input changed, and finds the earlier snapshot when the edit is undone", async () => {
    const file = writeProfile(npm("1.3.0"));
    const first = await ensure(file);
    writeProfile(npm("1.4.0"), file);
    expect((await ensure(file)).changes).toEqual(["changed npm left-pad from 1.3.0 to 1.4.0"]);
    writeProfile(npm("1.3.0"), file);
    expect(await ensure(file)).toMatchObject({ outcome: "cache_hit", digest: first.digest });
    vi.stubEnv("SANDBOX_SNAPSHOT_REBUILD_EPOCH", "2");
    expect(await ensure(file)).toMatchObject({ reason: "cache_miss", changes: ["added epoch 2"] });
    cacheFakeImage(currentHome(), "moved");
    expect((await ensure(file)).changes).toEqual([expect.stringMatching(/^changed image from/)]);
  });

  test("only a floating profile goes stale, just after seven days", async () => {
    const [floating, pinned] = [writeProfile(npm("^1")), writeProfile(npm("1.3.0"))];
    const { builtAt } = await ensure(floating);
    await ensure(pinned);
    vi.setSystemTime(Date.parse(builtAt) + 7 * DAY);
    expect((await ensure(floating)).outcome).toBe("cache_hit");
    vi.setSystemTime(Date.parse(builtAt) + 7 * DAY + 1);
    vi.stubEnv("FAKE_BUILDER_VERSION", "1.1.0");
    expect(await ensure(floating)).toMatchObject({
      outcome: "rebuilt",
      reason: "floating_stale",
      changes: ["npm left-pad floats and is over 7 days old", "changed npm left-pad from 1.0.0 to 1.1.0"],
    });
    vi.stubEnv(MAX_AGE, "0");
    expect((await ensure(pinned)).outcome).toBe("cache_hit");
  });

  test("force builds anew, and removing the result does not bring the old snapshot back", async () => {
    const file = writeProfile(npm("1.3.0"));
    const first = await ensure(file);
    const forced = await ensure(file, { force: true });
    expect(forced).toMatchObject({ outcome: "forced_rebuild", reason: "force_rebuild" });
    expect((await ensure(file)).digest).toBe(forced.digest);
    rmSync(forced.path, { recursive: true });
    expect(await profileStatus(file)).toMatchObject({ fresh: false, reason: "snapshot_missing", digest: null });
    expect(await ensure(file)).toMatchObject({ outcome: "forced_rebuild", reason: "snapshot_missing" });
    expect(existsSync(first.path)).toBe(true);
  });

  test("finds its snapshot after a rename, and after all of msbsnap's state is deleted", async () => {
    const file = writeProfile(npm("1.3.0"));
    await ensure(file);
    const { digest, path } = await ensure(file, { force: true });
    const hit = { outcome: "cache_hit", digest, name: "renamed" };
    renameSync(path, join(dirname(path), "renamed"));
    expect(await ensure(file)).toMatchObject(hit);
    rmSync(join(currentHome(), "msbsnap"), { recursive: true });
    expect(await cliJson(["ensure", file])).toMatchObject(hit);
  });

  test("damage is an error and not a miss, and force gets past a damaged snapshot", async () => {
    const file = writeProfile(npm("1.3.0"));
    const { path, profileHash } = await ensure(file);
    truncateSync(join(path, "upper.ext4"), 10);
    await expect(ensure(file)).rejects.toThrow(SnapshotIntegrityError);
    expect((await ensure(file, { force: true })).outcome).toBe("forced_rebuild");
    writeFileSync(join(currentHome(), "msbsnap/profiles/builds", `${profileHash}.entry`), "{");
    await expect(ensure(file)).rejects.toThrow(StateError);
  });

  test("an image that is not cached and may not be pulled is not found", async () => {
    const file = writeProfile({ ...npm("1.3.0"), image: "localhost/absent:1" });
    await expect(ensure(file)).rejects.toThrow(ImageNotFoundError);
    expect(await profileStatus(file)).toMatchObject({ fresh: false, profileHash: null });
    expect(fake.boots()).toEqual([]);
  });

  test("a missing image is pulled once for all callers, and a moved tag only on request", async () => {
    const registry = tempDir();
    vi.stubEnv("FAKE_BUILDER_REGISTRY", registry);
    cacheFakeImage(registry);
    useHome();
    const file = writeProfile({ ...npm("1.3.0"), pullPolicy: "if-missing" });
    await Promise.all([ensure(file), ensure(file), ensure(file)]);
    cacheFakeImage(registry, "moved");
    expect((await ensure(file)).outcome).toBe("cache_hit");
    writeProfile({ ...npm("1.3.0"), pullPolicy: "always" }, file);
    expect((await ensure(file)).changes).toEqual([expect.stringMatching(/^changed image/)]);
    expect(fake.boots().map(({ pull }) => pull)).toEqual(["if-missing", "never", "always", "never"]);
    expect(leftovers()).toEqual([]);
  });

  test("a snapshot that is loaded into another home is a hit there", async () => {
    const file = writeProfile(npm("1.3.0"));
    const { digest, versions } = await ensure(file);
    const archive = join(tempDir(), "profile.tar.zst");
    await cliJson(["save", digest, archive]);
    cacheFakeImage(useHome());
    await cliJson(["load", archive]);
    expect(await ensure(file)).toMatchObject({ outcome: "cache_hit", digest, versions });
  });

  test("a process that a step leaves running does not hold up the build", async () => {
    expect((await ensure(writeProfile({ postinstall: [shell("sleep 600 &")] }))).outcome).toBe("rebuilt");
  });
});

describe("failures", () => {
  test("a failed step captures nothing, and the last good snapshot is used only on request", async () => {
    const broken = join(tempDir(), "broken");
    const file = writeProfile({ postinstall: [shell(`test ! -e ${broken} || { echo why >&2; exit 3; }`)] });
    const good = await ensure(file);
    writeFileSync(broken, "");
    vi.stubEnv(MAX_AGE, "0");

    const error = await ensure(file).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(BuildFailedError);
    expect(error).toMatchObject({ step: expect.stringMatching(/^postinstall 1: sh/), output: "why" });
    expect(readFileSync(error.logPath, "utf8")).toContain("why\n    failed: exited with status 3");
    expect([snapshots(), leftovers()]).toEqual([[good.name], []]);

    const stale = await ensure(file, { allowStale: true });
    expect(stale).toMatchObject({ digest: good.digest, refreshError: expect.stringContaining("status 3") });
    await expect(ensure(file, { allowStale: true, force: true })).rejects.toThrow(BuildFailedError);
    rmSync(broken);
    expect((await ensure(file)).outcome).toBe("rebuilt");
  });

  test.each([
    [{ postinstall: [{ cmd: "no-such-program" }] }, "exited with status 127"],
    [{ postinstall: [shell("sleep 600")], stepTimeout: "1s" }, "ran over its limit of 1s"],
    [{ postinstall: [shell("kill -9 0")] }, "did not run to its end"],
  ])("%j fails its step", async (profile, problem) => {
    await expect(ensure(writeProfile(profile))).rejects.toThrow(problem);
    expect([snapshots(), leftovers()]).toEqual([[], []]);
  });

  test("a builder that cannot start is explained", async () => {
    vi.stubEnv("FAKE_BUILDER_BOOT_ERROR", "no KVM");
    await expect(ensure(writeProfile(npm("1")))).rejects.toThrow(BootFailedError);
    expect(leftovers()).toEqual([]);
  });

  test("a file or an image that changes after it was hashed is not built under that hash", async () => {
    const source = join(tempDir(), "motd");
    writeFileSync(source, "one");
    const file = writeProfile({ files: [{ source, path: "/etc/motd" }] });
    for (const change of [() => writeFileSync(source, "two"), () => cacheFakeImage(currentHome(), "moved")]) {
      await expect(ensure(file, { onPhase: change })).rejects.toThrow(SourceChangedError);
    }
    expect(snapshots()).toEqual([]);
  });

  test("a builder that cannot be removed costs no build, and goes with the next", async () => {
    vi.stubEnv("FAKE_BUILDER_DESTROY_ERROR", "busy");
    expect((await ensure(writeProfile(npm("1")))).outcome).toBe("rebuilt");
    expect(leftovers()).not.toEqual([]);
    vi.unstubAllEnvs();
    await ensure(writeProfile(npm("2")));
    expect(leftovers()).toEqual([]);
  });
});

describe("one build, however many callers", () => {
  test("twenty processes cause one build", async () => {
    const hold = gate();
    const file = writeProfile({ postinstall: [shell(hold.script)] });
    let waiting = 0;
    const callers = Array.from({ length: 20 }, () => start(process.execPath, [BIN, "ensure", file, "--json"]));
    for (const { child } of callers) child.stderr.on("data", (text) => (waiting += text.includes("Waiting for")));
    await until(() => waiting === 19);
    hold.open();

    const results = await Promise.all(callers.map(async ({ done }) => JSON.parse((await done).stdout)));
    const outcomes = results.map(({ outcome }) => outcome).toSorted();
    expect(outcomes).toEqual([...Array(19).fill("cache_hit_after_lock_wait"), "rebuilt"]);
    expect(new Set(results.map(({ digest }) => digest)).size).toBe(1);
    expect(fake.boots()).toHaveLength(1);
  });

  test("a forced caller, and one for whom everything is stale, take the build that they waited for", async () => {
    vi.stubEnv(MAX_AGE, "0");
    const hold = gate();
    const file = writeProfile({ postinstall: [shell(hold.script)] });
    const builder = ensure(file);
    await until(hold.reached);
    const waiters = [await waiter(file), await waiter(file, { force: true })];
    hold.open();
    const shared = { outcome: "cache_hit_after_lock_wait", digest: (await builder).digest };
    expect(await Promise.all(waiters.map(({ settled }) => settled))).toMatchObject([shared, shared]);
  });

  test("waiters share a failure, and a later caller tries again", async () => {
    const hold = gate();
    const file = writeProfile({ postinstall: [shell(`${hold.script}; echo why; false`)] });
    const builder = ensure(file).catch((error) => error);
    await until(hold.reached);
    const { settled } = await waiter(file);
    hold.open();
    expect(await settled).toMatchObject({ code: "build_failed", step: (await builder).step, output: "why" });
    expect(fake.boots()).toHaveLength(1);
    await expect(ensure(file)).rejects.toThrow(BuildFailedError);
    expect(fake.boots()).toHaveLength(2);
  });

  test("an aborted waiter leaves, and an aborted builder hands over", async () => {
    const hold = gate();
    const file = writeProfile({ postinstall: [shell(hold.script)] });
    const [building, leaving] = [new AbortController(), new AbortController()];
    const builder = ensure(file, { signal: building.signal }).catch((error) => error);
    await until(hold.reached);
    const [leaver, heir] = [await waiter(file, { signal: leaving.signal }), await waiter(file)];
    leaving.abort("left");
    expect(await leaver.settled).toBe("left");
    building.abort("stopped");
    expect(await builder).toBe("stopped");
    hold.open();
    expect(await heir.settled).toMatchObject({ outcome: "rebuilt" });
    expect(leftovers()).toEqual([]);
  });

  test("a waiter takes over from a killed builder, and removes its sandbox but not a live one", async () => {
    const [hold, otherHold] = [gate(), gate()];
    const file = writeProfile({ postinstall: [shell(hold.script)] });
    const { child } = start(process.execPath, [BIN, "ensure", file]);
    const other = ensure(writeProfile({ postinstall: [shell(otherHold.script)] }));
    await until(() => hold.reached() && otherHold.reached());
    const { settled } = await waiter(file);
    child.kill("SIGKILL");
    await until(() => fake.boots().length === 3);
    hold.open();
    expect(await settled).toMatchObject({ outcome: "rebuilt" });
    otherHold.open();
    expect((await other).outcome).toBe("rebuilt");
    expect(leftovers()).toEqual([]);
  });
});

describe("retention", () => {
  const retention = async (...results) => {
    const { current, superseded } = await profileRetention(currentSettings().home, results);
    const places = (digests) => results.flatMap(({ digest }, index) => (digests.has(digest) ? index : []));
    return { current: places(current), superseded: places(superseded) };
  };

  test("a snapshot is superseded once no profile uses it, and ordinary once its profile is gone", async () => {
    const [a, b] = [writeProfile(npm("1.0.0")), writeProfile(npm("1.0.0"))];
    const shared = await ensure(a);
    await ensure(b);
    const edited = await ensure(writeProfile(npm("2.0.0"), a));
    const forced = await ensure(a, { force: true });
    expect(await retention(shared, edited, forced)).toEqual({ current: [0, 2], superseded: [1] });
    rmSync(b);
    expect(await retention(shared, edited, forced)).toEqual({ current: [2], superseded: [0, 1] });
    rmSync(a);
    expect(await retention(shared, edited, forced)).toEqual({ current: [], superseded: [0, 1] });
  });

  test("prune reclaims a superseded snapshot and spares the current one", async () => {
    const file = writeProfile(npm("1.0.0"));
    await ensure(file);
    const { name } = await ensure(writeProfile(npm("2.0.0"), file));
    for (const rule of [["--superseded"], ["--max-size", "1B"]]) {
      await cliJson(["prune", ...rule]);
      expect(snapshots()).toEqual([name]);
    }
  });

  test("profiles passed as objects replace each other only under one name", async () => {
    const results = [];
    for (const [name, version] of [
      [undefined, "1"],
      [undefined, "2"],
      ["app", "3"],
      ["app", "4"],
    ]) {
      results.push(await ensure({ image: FAKE_IMAGE, pullPolicy: "never", network: false, name, ...npm(version) }));
    }
    expect(await retention(...results)).toEqual({ current: [0, 1, 3], superseded: [2] });
  });
});

describe("the command", () => {
  test("reads msbsnap.json, streams the log as plain text, and ends with a summary", async () => {
    const cwd = dirname(writeProfile({ postinstall: [shell(String.raw`printf '\033[31mred\033[0m\tand\b'`)] }));
    expect((await cli(["ensure", "--dry-run"], { cwd })).stdout).toMatch(/^fresh=false reason=cache_miss profileHash=/);
    const { status, stdout, stderr } = await cli(["ensure"], { cwd });
    expect(status).toBe(0);
    expect(stderr).toContain("\nred    and\\u0008\n");
    expect(stdout).toMatch(/^outcome=rebuilt reason=cache_miss profileHash=\w{64} digest=sha256:\w{64} path=\/.+\n$/);
  });

  test("names a failed step and shows its output, even when quiet", async () => {
    const result = await cli(["ensure", "-q", writeProfile({ postinstall: [shell("echo $((6 * 7)); exit 9")] })]);
    expect(result).toMatchObject({ status: 1, stdout: "" });
    expect(result.stderr).toMatch(/^42\n.*postinstall 1.*exited with status 9/);
  });

  test("exits 3 with no profile", async () => {
    expect(await cli(["ensure"], { cwd: tempDir() })).toMatchObject({
      status: 3,
      stderr: expect.stringContaining("msbsnap.json"),
    });
  });

  test("a hit loads no runtime, no database and no builder", async () => {
    const file = writeProfile(npm("1.3.0"));
    await ensure(file);
    const { stdout, stderr } = await cli(["ensure", file], { env: { NODE_DEBUG: "module,esm" } });
    expect(stdout).toContain("outcome=cache_hit ");
    expect(stderr).toMatch(/REQUEST node:crypto/);
    expect(stderr).not.toMatch(/microsandbox\/|better-sqlite3|koffi|blake-hash|zstd-napi|dist\/build-/);
  });
});

test("the first release's state files are read", async () => {
  cpSync(fixture("profile-state-1"), join(currentHome(), "msbsnap/profiles"), { recursive: true });
  const profile = { image: FAKE_IMAGE, pullPolicy: "never", network: false, name: "app" };
  expect((await profileStatus({ ...profile, ...npm("2.0.0") })).changes).toEqual([
    "changed npm left-pad from 1.0.0 to 2.0.0",
  ]);
  expect((await ensure({ ...profile, ...npm("1.0.0") })).reason).toBe("snapshot_missing");
});
