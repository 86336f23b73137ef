import type { Writable } from "node:stream";

/** A path, or a stream, which is ended once the archive is whole and destroyed if it cannot be. */
export type ArchiveOutput = string | Writable;
/** A path, or any stream of bytes. */
export type ArchiveInput = string | AsyncIterable<Uint8Array>;
