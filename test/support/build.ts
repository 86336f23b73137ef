import { execFileSync } from "node:child_process";

/** The CLI and the worker threads run from dist/, so it has to match the source under test. */
export function setup() {
  if (!process.env.MSBSNAP_TEST_PREBUILT) execFileSync(process.execPath, ["scripts/build.js"], { stdio: "inherit" });
}
