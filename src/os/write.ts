import { fdatasync, writeSync } from "node:fs";
import { promisify } from "node:util";
import { SYNC_FLUSHES_DRIVE } from "./system.js";

/** Gives the device a head start. It promises nothing: only the file's last sync does. */
export const syncData: (fd: number) => Promise<void> = SYNC_FLUSHES_DRIVE ? async () => {} : promisify(fdatasync);

export function writeFully(fd: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length;) done += writeSync(fd, bytes, done, bytes.length - done, position + done);
}
