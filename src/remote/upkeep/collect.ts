// Gives back the space that no snapshot on a remote needs.
import type { OperationOptions } from "../../progress.js";
import { faultOf, type Holding, readHoldings } from "../holdings.js";
import { ARCHIVES, readArchivedImage } from "../layout-1.js";
import { keyOf, listFolder } from "../objects.js";
import type { Remote } from "../remote.js";
import type { Storage } from "../storage/storage.js";
import { Repacker } from "./repack.js";
import { dropDeadClaims, sweep } from "./sweep.js";

/** A writer of layout 1 makes no claim, so what it left is known only by its age. */
const UNRECORDED_ARCHIVE_MS = 86_400_000;

/** `now` is by the storage's clock. Gives what the user should know. */
export async function collect(remote: Remote, now: number, options: OperationOptions): Promise<string[]> {
  const { storage } = remote;
  await dropDeadClaims(storage, now);
  const holdings = await readHoldings(storage);
  try {
    const fault = holdings.find((holding) => holding.fault && holding.digest !== "")?.fault;
    if (fault) throw fault;
    await collectArchives(storage, holdings, now);
    let swept = await sweep(remote);
    for (const repacker = new Repacker(remote, options); await repacker.round();) swept = await sweep(remote);
    if (swept.claimedBytes === 0) return [];
    return [
      `kept ${swept.claimedBytes} bytes for a push or a prune that is running, or was killed within the last hour`,
    ];
  } catch (error) {
    return [
      `freed no more space, since any data may belong to what cannot be read: ${faultOf(error).problem}. Mend or remove it`,
    ];
  }
}

async function collectArchives(storage: Storage, holdings: readonly Holding[], now: number): Promise<void> {
  const wanted = new Set(
    holdings.map(({ packed, archived }) =>
      packed?.image ? null : (packed?.descriptor ?? archived)?.image.manifestDigest,
    ),
  );
  const recorded = new Set(holdings.map(({ archived }) => archived?.archive));
  for (const digest of (await listFolder(storage, "images")).keys()) {
    const image = await readArchivedImage(storage, digest);
    if (wanted.has(digest)) recorded.add(image?.archive);
    else if (image) for (const key of [keyOf("images", digest), image.archive]) await storage.delete(key);
  }
  for await (const { key, modifiedMs } of storage.list(ARCHIVES)) {
    const isOurs = /^archives\/(image-)?[0-9a-f]{64}\.[0-9a-f]{12}\.tar\.zst$/.test(key);
    if (isOurs && !recorded.has(key) && now - (modifiedMs ?? now) > UNRECORDED_ARCHIVE_MS) await storage.delete(key);
  }
}
