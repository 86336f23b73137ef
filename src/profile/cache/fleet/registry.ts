// The registry of a fleet: entries and leases are in Redis, and snapshots travel through a remote.
import * as v from "valibot";
import { ConfigError, SnapshotNotFoundError } from "../../../errors.js";
import { parseJson, validated } from "../../../json.js";
import { IncompleteRemoteError } from "../../../remote/errors.js";
import { locationOf } from "../../../remote/storage/location.js";
import { withStorage } from "../../../remote/storage/open.js";
import { generationOf } from "../../../msb/generation.js";
import { StateError } from "../../errors.js";
import { openEntry } from "../local-registry.js";
import { EntrySchema, FailureSchema, type Registry, type RegistryContext } from "../registry.js";
import { durationMs } from "../../spec/settings.js";
import { hashOf } from "../../spec/stage.js";
import { RedisLease } from "./lease.js";
import { Redis } from "./redis.js";

const KEY_VERSION = 1;
/** Only those who were waiting for the build read its failure. */
const FAILURE_KEPT_MS = 3_600_000;
const [SHORTEST_TERM_MS, LONGEST_TERM_MS] = [1000, 86_400_000];

export function fleetRegistry({ backend, home }: RegistryContext, redisUrl: string, remote: string): Registry {
  const location = locationOf(remote);
  const termMs = leaseTermMs();
  const redis = new Redis(redisUrl);
  // An entry is of use only with the remote that has its snapshot, so fleets with different remotes stay apart.
  // So do the generations of msb, since a snapshot that crosses from one to the other gets a new digest.
  const fleet = hashOf(location).slice(0, 16) + (generationOf(home) === "0.7" ? "-0.7" : "");
  const keyOf = (hash: string, part: "entry" | "failure" | "lease"): string =>
    `msbsnap:v${KEY_VERSION}:${fleet}:{${hash}}:${part}`;

  return {
    entry: (hash) => readValue(redis, keyOf(hash, "entry"), EntrySchema),
    failure: (hash) => readValue(redis, keyOf(hash, "failure"), FailureSchema),
    async hasElsewhere(entry) {
      const { checkHeld } = await import("../../../remote/look-up.js");
      return (
        (await unlessAbsent(withStorage(location, undefined, (storage) => checkHeld(storage, entry.digest)))) !== null
      );
    },
    async fetch(entry, { signal, onProgress }) {
      const here = await openEntry(backend, entry);
      if (here) return here;
      const { pull } = await import("../../../backend/local/pull/pull.js");
      return unlessAbsent(pull(home, location, entry.digest, { signal, onProgress }));
    },
    async tryLease(hash, holder) {
      const lease = await RedisLease.take(redis, keyOf(hash, "lease"), holder, termMs);
      if (typeof lease === "string") return { holder: lease };
      return {
        signal: lease.signal,
        async publish(entry, options) {
          await (await import("../../../backend/local/push/push.js")).push(home, entry.name, location, options);
          await lease.asOwner("SET", keyOf(hash, "entry"), JSON.stringify(entry));
        },
        // If it cannot be shared, the next caller builds for itself. This one still has to hear why its build failed.
        fail: (failure) =>
          lease
            .asOwner("SET", keyOf(hash, "failure"), JSON.stringify(failure), "PX", String(FAILURE_KEPT_MS))
            .catch(() => {}),
        release: () => lease.release(),
      };
    },
    close: async () => redis.close(),
  };
}

async function readValue<Schema extends v.GenericSchema>(
  redis: Redis,
  key: string,
  schema: Schema,
): Promise<v.InferOutput<Schema> | null> {
  const text = await redis.get(key);
  try {
    return text === null ? null : validated(schema, parseJson(Buffer.from(text)));
  } catch (error) {
    throw new StateError(`The Redis key ${key} is damaged: ${(error as Error).message}`, "Delete that key.");
  }
}

/** A snapshot that was deleted from the remote, wholly or in part, is built again. Damage and refusals are errors. */
function unlessAbsent<Value>(work: Promise<Value>): Promise<Value | null> {
  return work.catch((error: unknown) =>
    error instanceof SnapshotNotFoundError || error instanceof IncompleteRemoteError ? null : Promise.reject(error),
  );
}

function leaseTermMs(): number {
  const text = process.env.MSBSNAP_LEASE?.trim() || "30s";
  const termMs = Math.round(durationMs(text));
  if (termMs >= SHORTEST_TERM_MS && termMs <= LONGEST_TERM_MS) return termMs;
  throw new ConfigError(`MSBSNAP_LEASE cannot be ${JSON.stringify(text)}`, 'Set it to a duration from "1s" to "1d".');
}
