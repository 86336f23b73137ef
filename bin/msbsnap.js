#!/usr/bin/env node
// CommonJS, because starting the ES module loader would take longer than the rest of start-up.
if (process.platform === "win32") {
  console.error("error: msbsnap does not support Windows. Run it on Linux, under WSL 2, or on macOS.");
  process.exitCode = 1;
} else {
  require("./bundle.js").run();
}
