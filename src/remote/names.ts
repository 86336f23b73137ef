// A name is a tag: it points to a snapshot's digest.
import * as v from "valibot";
import { Sha256 } from "../artifact/schemas.js";
import { jsonText, keyOf, readJson } from "./objects.js";
import { type PackedRecord, recordFrom, recordText, usesOf } from "./record.js";
import type { Storage } from "./storage/storage.js";

export interface Named {
  readonly digest: string;
  /** A registry's tag holds the whole record, so that a mirror of that one tag can be pulled. */
  readonly record: PackedRecord | null;
}

export async function readName(storage: Storage, name: string): Promise<Named | null> {
  const key = keyOf("names", name);
  const json = await readJson(storage, key, v.looseObject({ digest: Sha256 }));
  return json && { digest: json.digest, record: "map" in json ? recordFrom(storage, key, json, json.digest) : null };
}

/** Gives the digest that the name has afterwards, which without `replace` may be another writer's. */
export async function writeName(
  storage: Storage,
  name: string,
  record: PackedRecord,
  replace: boolean,
): Promise<string> {
  const { digest } = record;
  const key = keyOf("names", name);
  const text = storage.kind === "registry" ? recordText(record) : jsonText({ digest });
  if (replace) await storage.put(key, text, usesOf(record));
  if (replace || (await storage.putIfAbsent(key, text, usesOf(record)))) return digest;
  // It may also be this very name, if the answer to a first attempt was lost.
  return (await readName(storage, name))?.digest ?? writeName(storage, name, record, true);
}
