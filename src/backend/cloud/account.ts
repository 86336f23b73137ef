import * as v from "valibot";
import { ConfigError } from "../../errors.js";
import type { Config } from "../../msb/config.js";
import type { CloudAccount } from "../../msb/runtime.js";

const HOSTED_URL = "https://api.microsandbox.dev";

/** msb 0.8 writes `kind` and "remote" for `backend` and "cloud", and reads both. */
const Kind = v.optional(v.picklist(["local", "cloud", "remote"]));
const Profile = v.object({
  backend: Kind,
  kind: Kind,
  url: v.nullish(v.string()),
  api_key_ref: v.nullish(v.string()),
});

/** Checks the settings that came from `origin`. No message repeats them, since either may hold a secret. */
export function cloudAccount(origin: string, apiKey: string, url: string | null | undefined): CloudAccount {
  if (!/^[!-~]+$/.test(apiKey.trim())) {
    throw new ConfigError(
      `The API key from ${origin} is empty, or has spaces or characters that no key has`,
      "Copy the key again.",
    );
  }
  const base = URL.parse(url?.trim() || HOSTED_URL);
  if (!base || !/^https?:$/.test(base.protocol) || base.href !== base.origin + base.pathname) {
    throw new ConfigError(
      `The API URL from ${origin} is not an http or https address without a user, query or fragment`,
      `Give one such as ${HOSTED_URL}.`,
    );
  }
  return { url: base.href.replace(/\/+$/, ""), apiKey: apiKey.trim() };
}

/** The account of a profile in `config.json`, or null for a local profile. */
export function profileAccount({ profiles }: Config, name: string): CloudAccount | null {
  const origin = `profile "${name}" in msb's config.json`;
  if (!profiles || !Object.hasOwn(profiles, name)) {
    throw new ConfigError(`There is no ${origin}`, 'Add it to "profiles", or correct MSB_PROFILE or "active_profile".');
  }
  const profile = profiles[name];
  if (!v.is(Profile, profile) || !profile.kind === !profile.backend) {
    throw new ConfigError(
      `The ${origin} is not valid`,
      'It needs either "kind" or "backend", which is "local", "remote" or "cloud", and may have "url" and "api_key_ref" as text.',
    );
  }
  return (profile.kind ?? profile.backend) === "local"
    ? null
    : cloudAccount(origin, apiKeyOf(origin, profile.api_key_ref), profile.url);
}

function apiKeyOf(origin: string, reference: string | null | undefined): string {
  const [, scheme, rest = ""] = /^(env|inline|keyring):(.*)$/s.exec(reference ?? "") ?? [];
  if (scheme === "inline") return rest;
  if (scheme === "env") {
    const key = process.env[rest.trim()];
    if (key) return key;
  }
  const problems: Record<string, string> = {
    env: "names an environment variable that is not set",
    keyring: "is in a keyring, which neither msbsnap nor msb 0.7.2 can read",
  };
  throw new ConfigError(
    `The "api_key_ref" of ${origin} ${problems[scheme ?? ""] ?? "is missing or has no known prefix"}`,
    'Put the key in an environment variable, and name that as "env:VARIABLE".',
  );
}
