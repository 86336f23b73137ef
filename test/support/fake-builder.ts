import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openDatabase } from "../../src/os/sqlite.js";
import { currentHome, ROOT, tempDir } from "./home.js";

export const FAKE_IMAGE = "localhost/fake:test";

/**
 * Makes this process and its children find a stand-in for the `msb` program, so that a whole `ensure` runs with
 * no VM. Call it before each test. Postinstall commands and setup scripts run ON THIS MACHINE, in a temporary folder;
 * packages are only noted. A Workspace needs git and mkfs.ext4, and gets a real file system.
 *
 * FAKE_BUILDER_VERSION is the version that packages resolve to. FAKE_BUILDER_BOOT_ERROR and FAKE_BUILDER_DESTROY_ERROR
 * make those calls fail. A pull copies the image cache of the home FAKE_BUILDER_REGISTRY.
 */
export function useFakeBuilder() {
  process.env.MSB_PATH = join(ROOT, "test/support/fake-runtime/msb.cjs");
  delete process.env.FAKE_BUILDER_MIGRATION;
  const file = (process.env.FAKE_BUILDER_EVENTS = join(tempDir(), "events"));
  writeFileSync(file, "");
  cacheFakeImage();
  const events = (kind: string) =>
    readFileSync(file, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter(({ event }) => event === kind);
  return { boots: () => events("boot"), commands: () => events("exec") };
}

/** Makes the stand-in msb 0.7, and the current home one of its homes. */
export function useFakeMsb07() {
  const migration = (process.env.FAKE_BUILDER_MIGRATION = "m20260829_000001_split_snapshot_identity");
  mkdirSync(join(currentHome(), "db"), { recursive: true });
  const database = openDatabase(join(currentHome(), "db/msb.db"));
  database.exec(`CREATE TABLE seaql_migrations AS SELECT '${migration}' AS version`).close();
}

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

/** Puts `FAKE_IMAGE`, which has no layers, into a home's cache. Another `variant` moves the tag. */
export function cacheFakeImage(home = currentHome(), variant = "") {
  const config = JSON.stringify({ architecture: "amd64", os: "linux", variant, rootfs: { diff_ids: [] } });
  const manifest = JSON.stringify({ schemaVersion: 2, config: { digest: `sha256:${sha256(config)}` }, layers: [] });
  for (const folder of ["manifests", "fsmeta"]) mkdirSync(join(home, "cache", folder), { recursive: true });
  writeFileSync(join(home, "cache/fsmeta", `sha256_${sha256(manifest)}.erofs`), "");
  writeFileSync(
    join(home, "cache/manifests", `${sha256(FAKE_IMAGE)}.json`),
    JSON.stringify({
      manifest_digest: `sha256:${sha256(manifest)}`,
      config_digest: `sha256:${sha256(config)}`,
      raw_manifest_json: manifest,
      raw_config_json: config,
      config: {},
      layers: [],
    }),
  );
}

/** A postinstall command that runs a shell script. */
export const shell = (script: string) => ({ cmd: "sh", args: ["-c", script] });

/** Holds a build in the middle of a step, until `open()`. `script` is that step. */
export function gate() {
  const folder = tempDir();
  return {
    script: `touch ${folder}/reached; while [ -d ${folder} ] && [ ! -e ${folder}/open ]; do sleep 0.1; done`,
    reached: () => existsSync(join(folder, "reached")),
    open: () => writeFileSync(join(folder, "open"), ""),
  };
}

/** Writes a profile of `FAKE_IMAGE`, and gives its path. */
export function writeProfile(profile: object, file = join(tempDir(), "msbsnap.json")) {
  writeFileSync(file, JSON.stringify({ image: FAKE_IMAGE, pullPolicy: "never", network: false, ...profile }));
  return file;
}
