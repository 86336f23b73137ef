import { currentHome } from "./home.js";
import { BIN, run } from "./process.js";

export const USER = 4242;

/** Runs a command of ours as an ordinary user. The checkout may be in a folder that only root can enter, so reading stays allowed. */
export const asUser = (args: string[]) =>
  run(
    "setpriv",
    [
      `--reuid=${USER}`,
      `--regid=${USER}`,
      "--clear-groups",
      "--inh-caps=+dac_read_search",
      "--ambient-caps=+dac_read_search",
      process.execPath,
      BIN,
      ...args,
    ],
    { env: { HOME: currentHome() } },
  );
