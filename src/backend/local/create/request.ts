// Refuses what cannot be captured, before anything is read.
import { checkNewName } from "../../../artifact/names.js";
import { checkSmall } from "../../../artifact/parse.js";
import { isWellFormed } from "../../../artifact/schemas.js";
import { InvalidArgumentError, UnsupportedError } from "../../../errors.js";
import { knownImages } from "../../../image/cache.js";
import { generationOf } from "../../../msb/generation.js";
import type { Home } from "../../../msb/home.js";
import type { CreateRequest } from "../../backend.js";
import type { Source } from "./source.js";

export function checkRequest({ name, labels, resumable, signal }: CreateRequest): void {
  signal?.throwIfAborted();
  if (resumable) {
    throw new UnsupportedError(
      "Resumable snapshots, which hold memory too, are not supported",
      "Take a disk snapshot, or use `msb snapshot create --full`.",
    );
  }
  checkNewName(name);
  for (const [key, value] of labels) {
    if (key !== "" && [key, value].every((text) => typeof text === "string" && isWellFormed(text))) continue;
    throw new InvalidArgumentError(
      `The label ${JSON.stringify(key)} is not valid`,
      "Give a key that is not empty, and a value, both as text.",
    );
  }
  // With room for the descriptor's other fields.
  checkSmall(Buffer.byteLength(JSON.stringify(labels)) + 4096, "The descriptor with these labels");
}

/** Refuses a source that the format of msb 0.6 holds less of than the home's msb would keep. Gives notes on the rest. */
export function checkFits06(home: Home, source: Source): string[] {
  const { sandbox, layout, ownedVolumes, user } = source;
  const refusal = (what: string): Error =>
    new UnsupportedError(
      `Sandbox ${sandbox?.name} has ${what}, which a snapshot for msb 0.6 cannot hold`,
      "Capture it with --msb 0.7.",
    );
  if (layout !== "managed") throw refusal(`a ${layout} root disk`);
  if (ownedVolumes.length > 0)
    throw refusal(`owned volumes (${ownedVolumes.map(({ mount }) => mount.guest).join(", ")})`);
  if (user === null || user === imageUser(home, source)) return [];
  if (generationOf(home) === "0.7") throw refusal(`the default user ${JSON.stringify(user)}`);
  return [`msb 0.6 keeps no default user in a snapshot: boot it with --user ${user}, or it runs as the image's user`];
}

/** The user that a sandbox gets when it is given none. */
function imageUser(home: Home, { image }: Source): string | null {
  const cached = knownImages(home).get(image.manifestDigest);
  return cached ? (JSON.parse(cached.rawConfig) as { config?: { User?: string } }).config?.User || "root" : null;
}
