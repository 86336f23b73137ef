import { ConfigError } from "../../errors.js";
import { localRegistry } from "./local-registry.js";
import type { Registry, RegistryContext } from "./registry.js";

/** Either variable alone means this home's registry: `REDIS_URL` is often some other program's. */
export async function chooseRegistry(context: RegistryContext, remoteOption: string | undefined): Promise<Registry> {
  const redisUrl = process.env.REDIS_URL;
  if (remoteOption && !redisUrl) {
    throw new ConfigError("A remote was given, but REDIS_URL is not set", "Set it, or leave out the remote.");
  }
  const remote = remoteOption || process.env.MSBSNAP_REMOTE;
  if (!remote || !redisUrl) return localRegistry(context);
  return (await import("./fleet/registry.js")).fleetRegistry(context, redisUrl, remote);
}
