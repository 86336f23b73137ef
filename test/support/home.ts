import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BUILT } from "../../src/built.js";

export const ROOT = join(BUILT, "..");
export const fixture = (name: string) => join(ROOT, "test/fixtures", name);

const made: string[] = [];

/** An empty folder, removed when the test file ends. */
export function tempDir() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "msbsnap-")));
  made.push(dir);
  return dir;
}

export function removeTempDirs() {
  for (const dir of made.splice(0)) rmSync(dir, { recursive: true, force: true });
}

/** Points the SDK, the CLI and msb at `home`. Every test starts in a new, empty one. */
export function useHome(home = tempDir()) {
  process.env.MSB_HOME = home;
  return home;
}

export const currentHome = () => process.env.MSB_HOME as string;
