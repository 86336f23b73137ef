import { isIP } from "node:net";
import { createClient } from "@redis/client";
import { ConfigError } from "../../../errors.js";
import { untilAborted } from "../../../abort.js";
import { RemoteError } from "../../../remote/errors.js";

const ANSWER_MS = 10_000;

interface Connection {
  readonly client: ReturnType<typeof newClient>;
  readonly ready: Promise<unknown>;
}

/** Connects when it is first needed, and again after a connection is lost. No message repeats the URL and its password. */
export class Redis {
  readonly #host: string;
  #connection: Connection | undefined;

  constructor(private readonly url: string) {
    try {
      this.#host = new URL(url).host || "its socket";
      newClient(url);
    } catch {
      throw new ConfigError("REDIS_URL is not a Redis URL", "Write it as redis://[user:password@]host[:port][/db].");
    }
  }

  get(key: string): Promise<string | null> {
    return this.#send(["GET", key]);
  }

  /** Runs a Lua script, which nothing else can come between. */
  run<Reply>(script: string, keys: readonly string[], args: readonly string[]): Promise<Reply> {
    return this.#send(["EVAL", script, String(keys.length), ...keys, ...args]);
  }

  close(): void {
    if (this.#connection?.client.isOpen) this.#connection.client.destroy();
  }

  async #send<Reply>(command: readonly string[]): Promise<Reply> {
    if (!this.#connection?.client.isOpen) {
      const client = newClient(this.url);
      this.#connection = { client, ready: client.connect() };
    }
    const { client, ready } = this.#connection;
    const deadline = AbortSignal.timeout(ANSWER_MS);
    try {
      return await untilAborted(
        ready.then(() => client.sendCommand<Reply>(command)),
        deadline,
      );
    } catch (error) {
      if (client.isOpen) client.destroy();
      const { message, code } = error as NodeJS.ErrnoException;
      // A server that does not know a command quotes its arguments, and those of the first command are the password.
      const problem = deadline.aborted ? "it does not answer" : message.replace(/, with args.*/s, "") || code;
      throw new RemoteError(`Cannot use Redis at ${this.#host}: ${problem}`, "Check the server and REDIS_URL.");
    }
  }
}

// oxlint-disable-next-line typescript/explicit-function-return-type -- the client's type has no short name
function newClient(url: string) {
  const { protocol, hostname } = new URL(url);
  // Node sends no server name unless it is given one, and hosted Redis finds the database by it. An address is no name.
  const named = protocol === "rediss:" && !isIP(hostname.replace(/^\[|\]$/g, ""));
  const socket = { reconnectStrategy: false as const, ...(named && { tls: true as const, servername: hostname }) };
  // Each failure also reaches the command that it affects.
  return createClient({ url, RESP: 2, socket }).on("error", () => {});
}
