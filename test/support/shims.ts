import { join } from "node:path";
import { tempDir } from "./home.js";
import { must } from "./process.js";

/** Compiles C into a library for LD_PRELOAD. */
export async function compileShim(source: string) {
  const library = join(tempDir(), "shim.so");
  await must("gcc", ["-shared", "-fPIC", "-x", "c", "-o", library, "-"], { input: source });
  return library;
}
