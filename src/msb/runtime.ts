import { createRequire } from "node:module";
import { isDeepStrictEqual } from "node:util";
import type * as Microsandbox from "microsandbox";
import {
  ConfigError,
  hasCode,
  ImageNotFoundError,
  type MsbsnapError,
  SandboxNotFoundError,
  SandboxRunningError,
  SnapshotAlreadyExistsError,
  SnapshotIntegrityError,
  SnapshotNotFoundError,
  UnsupportedError,
} from "../errors.js";
import type { Home } from "./home.js";
import { RuntimeMissingError } from "./runtime-errors.js";

/** The user's own `microsandbox` package. A copy of ours could be newer, and would migrate their home. */
export type Runtime = typeof Microsandbox;

export interface CloudAccount {
  readonly url: string;
  readonly apiKey: string;
}

let loaded: Runtime | undefined;
let aim: { kind: "local" | "cloud"; where: Home | CloudAccount } | undefined;

/** Looks beside msbsnap and then, for a CLI installed elsewhere, in the current project. */
export function packageEntry(): string {
  try {
    return createRequire(import.meta.filename).resolve("microsandbox", { paths: [import.meta.dirname, process.cwd()] });
  } catch (cause) {
    if (!hasCode(cause, "MODULE_NOT_FOUND")) throw cause;
    throw new RuntimeMissingError(
      "Sandboxes need the microsandbox package, which is not installed",
      "Run `npm install microsandbox@VERSION` in this project, with the version that `msb --version` prints.",
      { cause },
    );
  }
}

export function loadRuntime(): Runtime {
  if (loaded) return loaded;
  const runtime = requirePackage(packageEntry());
  // Without this call, nothing keeps the package and msbsnap on one backend.
  if (typeof runtime.setDefaultBackend === "function") return (loaded = runtime);
  throw new UnsupportedError(
    "msbsnap's Sandbox works with microsandbox 0.6 and 0.7, and the installed package is of 0.8 or later",
    'Import Sandbox from "microsandbox" and give it `snap.reference`. Snapshot and ensure() need no package.',
  );
}

function requirePackage(entry: string): Runtime {
  try {
    return createRequire(entry)(entry) as Runtime;
  } catch (cause) {
    throw new RuntimeMissingError(
      `${entry} cannot be loaded: ${String(cause).split(/\.?\n|\. /)[0]}`,
      "npm leaves out its native part on Node 20. Install that by name, at the same version, as in " +
        "`npm install --force @superradcompany/microsandbox-linux-x64-gnu@VERSION`.",
      { cause },
    );
  }
}

/** The package, working in `where`. Left to itself it would keep the first home that it saw. */
export function runtimeAt(where: Home | CloudAccount): Runtime {
  const runtime = loadRuntime();
  const kind = "apiKey" in where ? "cloud" : "local";
  const current = runtime.defaultBackendKind();
  // Early releases do not say who chose. One that cannot make sense of its settings reports a cloud with no address.
  const info = runtime.defaultBackendInfo?.();
  const chosenThere = info?.source === "programmatic" && (current === "local" || info.apiUrl);
  if (chosenThere && current !== kind && current !== aim?.kind) {
    throw new ConfigError(
      `The program set microsandbox's backend to ${current}, but that of msbsnap is ${kind}`,
      'Import setDefaultBackend from "msbsnap" instead.',
    );
  }
  if (current !== kind || !isDeepStrictEqual(where, aim?.where)) {
    runtime.setDefaultBackend("apiKey" in where ? { kind: "cloud", ...where } : "local");
    aim = { kind, where };
  }
  return runtime;
}

type ErrorClass = new (problem: string, hint: string, options: ErrorOptions) => MsbsnapError;

const TRANSLATIONS = new Map<string, [ErrorClass, hint: string]>([
  ["SnapshotNotFound", [SnapshotNotFoundError, "Run `msbsnap list` to see the snapshots."]],
  ["SnapshotAlreadyExists", [SnapshotAlreadyExistsError, "Choose another name."]],
  ["SnapshotIntegrity", [SnapshotIntegrityError, "Run `msbsnap verify` on the snapshot."]],
  ["SnapshotSandboxRunning", [SandboxRunningError, "Stop the sandbox first."]],
  ["SnapshotImageMissing", [ImageNotFoundError, "Pull the image, or load an archive that was saved with it."]],
  ["ImageNotFound", [ImageNotFoundError, "Pull the image, or load an archive that was saved with it."]],
  ["SandboxNotFound", [SandboxNotFoundError, "Run `msb list` to see the sandboxes."]],
]);

/** Gives an error of the package the class that msbsnap has for that failure. Any other error passes through. */
export function translated(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  // The native error reads `[Kind] message`. The package wraps some kinds in a class of its own.
  const native = error.cause instanceof Error ? error.cause : error;
  const [, kind = "", problem = ""] = /^\[(\w+)\] (.*)$/s.exec(native.message) ?? [];
  // msb calls it damage when a sound snapshot's image is not to be had.
  const [, imageProblem] = /^snapshot integrity check failed: (snapshot base image [^;]*)/.exec(problem) ?? [];
  const [Translation, hint = ""] = TRANSLATIONS.get(imageProblem ? "ImageNotFound" : kind) ?? [];
  return Translation ? new Translation(imageProblem ?? problem, hint, { cause: error }) : error;
}
