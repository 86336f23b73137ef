import { createRequire } from "node:module";
import type * as Library from "@napi-rs/blake-hash";

/**
 * The package tells glibc from musl by making a diagnostic report. That takes 12 ms on each thread, waits for the other
 * threads, and looks up the name of every open socket's peer. So on glibc its binary is loaded directly.
 */
function load(): typeof Library {
  const fromPackage = createRequire(createRequire(import.meta.url).resolve("@napi-rs/blake-hash"));
  try {
    return fromPackage(`@napi-rs/blake-hash-${process.platform}-${process.arch}-gnu`);
  } catch {
    return fromPackage("./index.js");
  }
}

export const { Blake3Hasher } = load();
