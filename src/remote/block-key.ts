// Blocks are shared only between packs whose hashes have the same key, so a remote settles on one.
import * as v from "valibot";
import { newBlockKey } from "../pipeline/blocks/hash.js";
import { unlessDamaged } from "./errors.js";
import { readHoldings } from "./holdings.js";
import { jsonText, LAYOUT_KEY, readJson } from "./objects.js";
import { BlockKey } from "./record.js";
import type { Storage } from "./storage/storage.js";

const LayoutSchema = v.object({ block_key: BlockKey });

/** In hex. Every record has it too, so one that was lost, or that a registry has no place for, is found again. */
export async function settleBlockKey(storage: Storage): Promise<string> {
  const read = (): Promise<{ block_key: string } | null> => unlessDamaged(readJson(storage, LAYOUT_KEY, LayoutSchema));
  const stored = storage.kind === "registry" ? null : await read();
  if (stored) return stored.block_key;
  const key =
    (await readHoldings(storage)).find(({ packed }) => packed)?.packed?.block_key ?? newBlockKey().toString("hex");
  const text = jsonText({ block_key: key });
  if (storage.kind === "registry" || (await storage.putIfAbsent(LAYOUT_KEY, text))) return key;
  const rival = await read();
  if (!rival) await storage.put(LAYOUT_KEY, text);
  return rival?.block_key ?? key;
}
