// What the package exports. A program that cannot work is told so as it starts, and not in the middle of an operation.
import { existsSync } from "node:fs";
import { UnsupportedError } from "../errors.js";

export * from "./index.js";

if (process.platform === "win32") {
  throw new UnsupportedError("msbsnap does not support Windows", "Run it on Linux, under WSL 2, or on macOS.");
}
if (!existsSync(`${import.meta.dirname}/koffi.cjs`)) {
  throw new UnsupportedError(
    "msbsnap cannot run from a bundle, since its threads and native code load from its own folder",
    'Mark the package "msbsnap" as external in your bundler.',
  );
}
