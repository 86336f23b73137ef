import { createRequire } from "node:module";
import type * as Library from "@napi-rs/blake-hash";
import { loadPrebuilt } from "../os/native.js";

/**
 * The package tells glibc from musl by making a diagnostic report. That takes 12 ms on each thread, waits for the other
 * threads, and looks up the name of every open socket's peer. So on glibc its binary is loaded directly.
 */
function load(require: NodeJS.Require): typeof Library {
  const fromPackage = createRequire(require.resolve("@napi-rs/blake-hash"));
  try {
    return fromPackage(`@napi-rs/blake-hash-${process.platform}-${process.arch}-gnu`);
  } catch {
    return fromPackage("./index.js");
  }
}

const library = loadPrebuilt("@napi-rs/blake-hash", load);

export const { Blake3Hasher } = library;

/** In base64. This form costs the least around the hashing itself: one call, and no buffer to collect. */
export const blake3 = library.blake3UrlSafeBase64 as (input: Uint8Array | string) => string;

/**
 * Hashes `prefix` and then the `length` bytes at `at`. BLAKE3 keeps its widest SIMD path only for one contiguous input,
 * so the prefix borrows the bytes before them for a moment. Those wait at the start of `memory`, which is spare.
 */
export function blake3After(prefix: Uint8Array, memory: Uint8Array, at: number, length: number): string {
  const start = at - prefix.length;
  memory.copyWithin(0, start, at).set(prefix, start);
  const hash = blake3(memory.subarray(start, at + length));
  memory.copyWithin(start, 0, prefix.length);
  return hash;
}
