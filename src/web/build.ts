import { EventEmitter, once } from "node:events";
import { ensure, type EnsureOptions } from "../sdk/index.js";
import type { OutcomeJson } from "./contract.js";
import { reported } from "./errors.js";

const KEPT_CHARACTERS = 1024 * 1024;

/** One run of `ensure`. It belongs to the server, so it goes on when the page that asked for it is closed. */
export class Build {
  status: OutcomeJson = { state: "running", startedAt: new Date().toISOString(), finishedAt: null, error: null };
  readonly finished: Promise<void>;
  readonly #cancellation = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** The end of the log, and how many characters came before it. */
  #log = "";
  #dropped = 0;

  constructor(profile: string | undefined, options: EnsureOptions & { signal: AbortSignal }) {
    const signal = AbortSignal.any([options.signal, this.#cancellation.signal]);
    this.finished = ensure(profile, {
      ...options,
      signal,
      onLog: (line) => this.#say(line),
    }).then(
      () => this.#finish("succeeded", null),
      (error) => (signal.aborted ? this.#finish("cancelled", null) : this.#finish("failed", reported(error, signal))),
    );
  }

  /** Resolves once the builder is gone. */
  async cancel(): Promise<OutcomeJson> {
    this.#cancellation.abort();
    await this.finished;
    return this.status;
  }

  /** The log so far, and then the rest as it comes, until the build ends or `signal` is aborted. */
  async *follow(signal: AbortSignal): AsyncGenerator<Buffer> {
    for (let sent = 0; !signal.aborted;) {
      const unsent = `${sent < this.#dropped ? "[…]\n" : ""}${this.#log.slice(Math.max(0, sent - this.#dropped))}`;
      sent = this.#dropped + this.#log.length;
      if (unsent) yield Buffer.from(unsent);
      else if (this.status.state === "running") await once(this.#changes, "change", { signal }).catch(() => {});
      else return;
    }
  }

  #say(line: string): void {
    this.#log += `${line}\n`;
    if (this.#log.length > 2 * KEPT_CHARACTERS) {
      const cut = this.#log.indexOf("\n", this.#log.length - KEPT_CHARACTERS) + 1;
      this.#log = this.#log.slice(cut);
      this.#dropped += cut;
    }
    this.#changes.emit("change");
  }

  #finish(state: OutcomeJson["state"], error: OutcomeJson["error"]): void {
    // It may have failed before any step wrote a line.
    if (error) this.#say(error.message);
    this.status = { ...this.status, state, error, finishedAt: new Date().toISOString() };
    this.#changes.emit("change");
  }
}
