import { randomUUID } from "node:crypto";
import { LeaseLostError } from "./errors.js";
import type { Redis } from "./redis.js";

const RENEWALS_PER_TERM = 4;

const TAKE = `redis.call("SET", KEYS[1], ARGV[1], "NX", "PX", ARGV[2]) return redis.call("GET", KEYS[1])`;
/** Runs a command on KEYS[2] only if the lease in KEYS[1] is still ARGV[1]'s. */
const IF_OWNER = `if redis.call("GET", KEYS[1]) ~= ARGV[1] then return 0 end
redis.call(ARGV[2], KEYS[2], unpack(ARGV, 3)) return 1`;

/** A key that expires unless its owner renews it, so that a dead owner holds the others up for one term at most. */
export class RedisLease {
  readonly #lost = new AbortController();
  readonly signal: AbortSignal = this.#lost.signal;
  readonly #renewal: NodeJS.Timeout;
  readonly #expiry: NodeJS.Timeout;

  private constructor(
    private readonly redis: Redis,
    private readonly key: string,
    private readonly token: string,
    termMs: number,
  ) {
    this.#expiry = setTimeout(() => this.#lose("it could not be renewed in time"), termMs);
    // A renewal that fails is tried again. The expiry above says when it is too late.
    const renew = (): Promise<unknown> =>
      this.asOwner("PEXPIRE", key, String(termMs)).then(
        () => this.#expiry.refresh(),
        () => {},
      );
    this.#renewal = setInterval(renew, termMs / RENEWALS_PER_TERM);
  }

  /** Gives the lease, or who has it. */
  static async take(redis: Redis, key: string, holder: string, termMs: number): Promise<RedisLease | string> {
    const token = `${randomUUID()} ${holder}`;
    const owner = await redis.run<string>(TAKE, [key], [token, String(termMs)]);
    return owner === token ? new RedisLease(redis, key, token, termMs) : owner.slice(owner.indexOf(" ") + 1);
  }

  /** Checks the owner and runs the command in one step. Rejects with `LeaseLostError` if the lease is gone. */
  async asOwner(command: string, key: string, ...args: string[]): Promise<void> {
    if (await this.redis.run<number>(IF_OWNER, [this.key, key], [this.token, command, ...args])) return;
    this.#lose("it expired or was taken over");
    this.signal.throwIfAborted();
  }

  async release(): Promise<void> {
    clearInterval(this.#renewal);
    clearTimeout(this.#expiry);
    // If Redis cannot be told, the term runs out.
    await this.asOwner("DEL", this.key).catch(() => {});
  }

  #lose(why: string): void {
    const hint = "Nothing was published. Run it again, to build or to wait for whoever builds it now.";
    this.#lost.abort(new LeaseLostError(`The lease on this build was lost: ${why}`, hint));
  }
}
