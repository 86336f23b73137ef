import type { Guest } from "./guest.js";
import type { BuildLog } from "./log.js";

/** What each input resolved to, under keys such as `npm typescript`. */
export type Versions = Record<string, string>;

/** The work of one stage. `inputs` is the host folder that the guest can read. */
export interface Steps {
  /** On the host, before anything boots. */
  prepare(log: BuildLog, inputs: string): Promise<void>;
  run(log: BuildLog, guest: Guest, inputs: string): Promise<Versions>;
}
