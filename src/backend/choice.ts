import { ConfigError, InvalidArgumentError } from "../errors.js";
import { lazy } from "../lazy.js";
import type { Config } from "../msb/config.js";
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

/** @internal */
export async function defaultBackend(): Promise<Backend> {
  return backendAt(await defaultHomeOrAccount());
}

/** @internal */
export async function backendAt(where: Home | CloudAccount): Promise<Backend> {
  return "apiKey" in where
    ? (await import("./cloud/backend.js")).cloudBackend(where)
    : (await local()).localBackend(where);
}

/** @internal */
export async function defaultHomeOrAccount(): Promise<Home | CloudAccount> {
  const program = chosen;
  const { home, config } = (await settings()).currentSettings();
  const account = await chosenAccount(program, config);
  const kinds = account ? ["cloud", "remote"] : ["local"];
  if (config.allowed_backends?.some((kind) => kinds.includes(kind)) === false) {
    throw new ConfigError(
      `"allowed_backends" in msb's settings does not allow the ${kinds[0]} backend`,
      "Choose the other with MSB_BACKEND or MSB_PROFILE.",
    );
  }
  return account ?? home;
}

/**
 * By msb's rules: the program, the administrator's profile, `MSB_BACKEND`, `MSB_PROFILE`, `active_profile`, then local,
 * which is null. A key alone selects nothing.
 */
async function chosenAccount(program: DefaultBackend | null, config: Config): Promise<CloudAccount | null> {
  if (typeof program === "object" && program && !("profile" in program)) {
    return (await import("./cloud/account.js")).cloudAccount("setDefaultBackend()", program.apiKey, program.url);
  }
  const choice = program ?? (config.managedProfile?.trim() ? null : environmentChoice());
  const { MSB_API_KEY, MSB_API_URL } = process.env;
  if (choice === "cloud" && MSB_API_KEY?.trim()) {
    return (await import("./cloud/account.js")).cloudAccount("MSB_API_KEY and MSB_API_URL", MSB_API_KEY, MSB_API_URL);
  }
  if (choice === "local") return null;
  const named = typeof choice === "object" ? choice?.profile : undefined;
  const fromEnvironment = config.managedProfile === undefined ? process.env.MSB_PROFILE : undefined;
  const profile = named ?? (fromEnvironment?.trim() || config.active_profile?.trim() || null);
  const account = profile === null ? null : (await import("./cloud/account.js")).profileAccount(config, profile);
  if (account || choice === null) return account;
  throw new ConfigError(
    profile === null ? "MSB_BACKEND is cloud, but there is no API key" : `Profile "${profile}" is not a cloud profile`,
    named === undefined ? "Set MSB_API_KEY, or set MSB_PROFILE to a cloud profile." : "Name one that is.",
  );
}

function environmentChoice(): "local" | "cloud" | null {
  const value = process.env.MSB_BACKEND?.trim().toLowerCase() || null;
  if (value === "remote") return "cloud";
  if (value === null || value === "local" || value === "cloud") return value;
  throw new ConfigError(
    `MSB_BACKEND is "${process.env.MSB_BACKEND}"`,
    "Set it to local, cloud or remote, or unset it.",
  );
}
