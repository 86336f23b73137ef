import { ConfigError, InvalidArgumentError } from "../errors.js";
import { lazy } from "../lazy.js";
import type { Home } from "../msb/home.js";
import type { CloudAccount } from "../msb/runtime.js";
import type { Backend } from "./backend.js";

const settings = lazy(() => import("../msb/home.js"));
const local = lazy(() => import("./local/backend.js"));

/** `url` defaults to the hosted service. `profile` names an entry of `profiles` in msb's `config.json`. */
export type DefaultBackend =
  | "local"
  | { readonly kind: "cloud"; readonly apiKey: string; readonly url?: string }
  | { readonly kind: "cloud"; readonly profile: string };

let chosen: DefaultBackend | null = null;

/**
 * Chooses the backend of this process's later calls, over the environment and `config.json`. `null` takes that back.
 * A `Snapshot` or a handle keeps the backend that it came from.
 */
export function setDefaultBackend(backend: DefaultBackend | null): void {
  if (backend === null || backend === "local") {
    chosen = backend;
  } else if (
    backend?.kind === "cloud" &&
    typeof ("profile" in backend ? backend.profile : backend.apiKey) === "string"
  ) {
    chosen = { ...backend };
  } else {
    throw new InvalidArgumentError(
      "setDefaultBackend() was not given a backend",
      'Pass "local", { kind: "cloud", apiKey, url? } or { kind: "cloud", profile }.',
    );
  }
}

export async function defaultBackend(): Promise<Backend> {
  return backendAt(await defaultHomeOrAccount());
}

export async function backendAt(where: Home | CloudAccount): Promise<Backend> {
  return "apiKey" in where
    ? (await import("./cloud/backend.js")).cloudBackend(where)
    : (await local()).localBackend(where);
}

/** By msb's rules: the program, `MSB_BACKEND`, `MSB_PROFILE`, `active_profile`, then local. A key alone selects nothing. */
export async function defaultHomeOrAccount(): Promise<Home | CloudAccount> {
  const choice = chosen ?? environmentChoice();
  if (typeof choice === "object" && choice && !("profile" in choice)) {
    return (await import("./cloud/account.js")).cloudAccount("setDefaultBackend()", choice.apiKey, choice.url);
  }
  const { MSB_API_KEY, MSB_API_URL, MSB_PROFILE } = process.env;
  if (choice === "cloud" && MSB_API_KEY?.trim()) {
    return (await import("./cloud/account.js")).cloudAccount("MSB_API_KEY and MSB_API_URL", MSB_API_KEY, MSB_API_URL);
  }
  const { home, config } = (await settings()).currentSettings();
  if (choice === "local") return home;
  const named = typeof choice === "object" ? choice?.profile : undefined;
  const profile = named ?? (MSB_PROFILE?.trim() || config.active_profile?.trim() || null);
  const account = profile === null ? null : (await import("./cloud/account.js")).profileAccount(config, profile);
  if (account || choice === null) return account ?? home;
  throw new ConfigError(
    profile === null ? "MSB_BACKEND is cloud, but there is no API key" : `Profile "${profile}" is not a cloud profile`,
    named === undefined ? "Set MSB_API_KEY, or set MSB_PROFILE to a cloud profile." : "Name one that is.",
  );
}

function environmentChoice(): "local" | "cloud" | null {
  const value = process.env.MSB_BACKEND?.trim().toLowerCase() || null;
  if (value === null || value === "local" || value === "cloud") return value;
  throw new ConfigError(`MSB_BACKEND is "${process.env.MSB_BACKEND}"`, "Set it to local or cloud, or unset it.");
}
