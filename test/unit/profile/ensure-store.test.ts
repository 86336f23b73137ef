// What `ensure` does when the store changes under it, or holds something that it cannot use.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { tryLock } from "../../../src/os/lock.js";
import { ensure, profileStatus, pruneSnapshots } from "../../../src/sdk/index.js";
import { shell, useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { currentHome, tempDir } from "../../support/home.js";

const saying = (word: string) => ({ postinstall: [{ ...shell(`echo ${word}`), pinned: true }] });

let fake: ReturnType<typeof useFakeBuilder>;
beforeEach(() => void (fake = useFakeBuilder()));

test("a superseded snapshot that goes just after it was found is built again, and not handed out", async () => {
  const file = writeProfile(saying("old"));
  const old = await ensure(file);
  await ensure(writeProfile(saying("new"), file));
  writeProfile(saying("old"), file);

  // As prune does: it holds the lock, has chosen the old snapshot, and deletes it only later.
  const lock = tryLock(currentHome(), { folder: true });
  let found = false;
  const pending = ensure(file, { onPhase: ({ phase }) => (found ||= phase === "cache_hit") });
  await vi.waitUntil(() => found, { timeout: 20_000 });
  renameSync(old.path, join(tempDir(), "deleted"));
  lock.release();

  const result = await pending;
  expect(result).toMatchObject({ reason: "snapshot_missing" });
  await pruneSnapshots({ superseded: true });
  expect(existsSync(result.path)).toBe(true);
});

test("the current snapshot is found while another holds the store's lock", async () => {
  const file = writeProfile(saying("one"));
  const { digest } = await ensure(file);
  const lock = tryLock(currentHome(), { folder: true });
  expect(await ensure(file).finally(lock.release)).toMatchObject({ outcome: "cache_hit", digest });
});

test.each([
  ["snapshot", ({ path }) => join(path, "snapshot.json"), "schema"],
  ["record", ({ profileHash }) => join(currentHome(), `msbsnap/profiles/builds/${profileHash}.entry`), "version"],
])("a %s from a newer writer is not called damaged, and is not built over", async (_, fileOf, key) => {
  const file = writeProfile(saying("one"));
  const target = fileOf(await ensure(file));
  writeFileSync(target, readFileSync(target, "utf8").replace(`"${key}":1`, `"${key}":2`));
  const refusal = { code: "unsupported", message: expect.not.stringMatching(/damaged|delete/i) };
  await expect(ensure(file)).rejects.toMatchObject(refusal);
  await expect(profileStatus(file)).rejects.toMatchObject(refusal);
  expect(fake.boots()).toHaveLength(1);
});
