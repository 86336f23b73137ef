import { InvalidArgumentError } from "../errors.js";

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
export function programChoice(): DefaultBackend | null {
  return chosen;
}
