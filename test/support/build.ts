import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { buildSync } from "esbuild";

/** The CLI and the worker threads run from dist/, so it has to match the source under test. */
export function setup() {
  if (process.env.MSBSNAP_TEST_PREBUILT) return;
  execFileSync(process.execPath, ["scripts/build.js"], { stdio: "inherit" });
  // The stand-in for microsandbox is plain JavaScript, and writes a database.
  buildSync({
    entryPoints: ["src/os/sqlite.ts"],
    outfile: "test/support/fake-runtime/sqlite.cjs",
    bundle: true,
    platform: "node",
    define: { "import.meta.filename": "__filename", "import.meta.dirname": JSON.stringify(resolve("src")) },
  });
}
