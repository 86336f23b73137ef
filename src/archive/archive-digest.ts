import { sha256Of } from "../artifact/digest.js";

const DOMAIN = "msbsnap-archive-v1";

/**
 * Pins every member of an archive, the inventory with its names included. A member's transport hash covers its path, its sparse
 * map and its bytes. They are the hashes computed in passing, never those that an inventory claims, so an archive needs none.
 */
export function archiveDigestOf(transports: readonly string[]): string {
  return sha256Of([DOMAIN, ...transports.toSorted(), ""].join("\n"));
}
