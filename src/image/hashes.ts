// The hash that each file of msb's image cache had when we first read it. msb itself records none.
import { type BigIntStats, existsSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import * as v from "valibot";
import { Sha256 } from "../artifact/schemas.js";
import { visibleIn } from "../os/folder.js";
import { replaceFile } from "../os/staging.js";
import { UnsupportedError } from "../errors.js";
import { parseVersioned } from "../json.js";
import type { Home } from "../msb/home.js";

const VERSION = 1;
const RecordSchema = v.object({ digest: Sha256, inode: v.string(), written: v.string() });
type HashRecord = v.InferOutput<typeof RecordSchema>;

/**
 * The hash that the cache's `file` should have. msb may build a file anew with other bytes, and then renames it into place.
 * So a record holds for the inode that it was made for, whatever was written to it, and for a copy that kept its time.
 */
export function rememberedHash(home: Home, file: string, stats: BigIntStats): string | null {
  const record = readRecord(recordPath(home, file));
  if (record === null || record === "newer") return null;
  const { inode, written } = identityOf(stats);
  return record.inode === inode || record.written === written ? record.digest : null;
}

/** `stats` are from before the file was read. A home that cannot be written to fails nothing. */
export async function rememberHash(home: Home, file: string, stats: BigIntStats, digest: string): Promise<void> {
  const path = recordPath(home, file);
  const text = JSON.stringify({ version: VERSION, digest, ...identityOf(stats) });
  const old = readRecord(path);
  if (old === "newer" || JSON.stringify({ version: VERSION, ...old }) === text) return;
  await replaceFile(path, `${text}\n`).catch(() => {});
}

/** Forgets the files that msb has removed. */
export async function forgetAbsent(home: Home): Promise<void> {
  for (const folder of ["fsmeta", "layers"]) {
    // Its drive may only be unplugged.
    if (visibleIn(join(home.cache, folder)).length === 0) continue;
    for (const path of visibleIn(join(home.state, "images", folder)))
      if (!existsSync(join(home.cache, folder, basename(path, ".json")))) await rm(path, { force: true });
  }
}

function recordPath(home: Home, file: string): string {
  return join(home.state, "images", `${file}.json`);
}

/** An inode's number is soon used again, but not its time of birth. */
function identityOf({ ino, birthtimeNs, size, mtimeNs }: BigIntStats): Omit<HashRecord, "digest"> {
  return { inode: `${ino}:${birthtimeNs}`, written: `${size}:${mtimeNs}` };
}

/** One that cannot be read proves nothing, and its file counts as never seen. */
function readRecord(path: string): HashRecord | "newer" | null {
  try {
    return parseVersioned(RecordSchema, readFileSync(path), VERSION, path);
  } catch (error) {
    return error instanceof UnsupportedError ? "newer" : null;
  }
}
