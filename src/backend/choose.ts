import { ConfigError } from "../errors.js";
import { currentSettings, type Home } from "../msb/home.js";
import type { CloudAccount } from "../msb/runtime.js";
import type { Backend } from "./backend.js";
import { programChoice } from "./choice.js";
import { localBackend } from "./local/backend.js";

export async function defaultBackend(): Promise<Backend> {
  return backendAt(await defaultPlace());
}

export async function backendAt(place: Home | CloudAccount): Promise<Backend> {
  return "apiKey" in place ? (await import("./cloud/backend.js")).cloudBackend(place) : localBackend(place);
}

/** By msb's rules: the program, `MSB_BACKEND`, `MSB_PROFILE`, `active_profile`, then local. A key alone selects nothing. */
export async function defaultPlace(): Promise<Home | CloudAccount> {
  const choice = programChoice() ?? environmentChoice();
  if (typeof choice === "object" && choice && !("profile" in choice)) {
    return (await import("./cloud/account.js")).cloudAccount("setDefaultBackend()", choice.apiKey, choice.url);
  }
  const { MSB_API_KEY, MSB_API_URL, MSB_PROFILE } = process.env;
  if (choice === "cloud" && MSB_API_KEY?.trim()) {
    return (await import("./cloud/account.js")).cloudAccount("MSB_API_KEY and MSB_API_URL", MSB_API_KEY, MSB_API_URL);
  }
  const { home, config } = currentSettings();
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
