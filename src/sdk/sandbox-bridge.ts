import type * as Microsandbox from "microsandbox";
import type { Backend } from "../backend/backend.js";
import { backendAt, defaultHomeOrAccount } from "../backend/choice.js";
import { InvalidArgumentError, SandboxNotFoundError, UnsupportedError } from "../errors.js";
import { loadRuntime, type Runtime, runtimeAt, translated } from "../msb/runtime.js";
import type { SandboxBuilder } from "./sandbox-types.js";
import { Snapshot } from "./snapshot.js";
import { bindings, type SnapshotRef, targetOf, withBackend } from "./target.js";

type Method = (...args: unknown[]) => unknown;

/** The builder's methods that act on its settings. Each release of the package has some of them. */
const TERMINALS = ["build", "create", "connectOrCreate", "createWithPullProgress", "createWithProgress"];

/** Calls the package on the default backend, and joins what it returns to that backend. */
export async function throughRuntime<Result>(
  call: (statics: Runtime["Sandbox"], backend: Backend) => Promise<unknown>,
): Promise<Result> {
  const where = await defaultHomeOrAccount();
  return withBackend(
    async (backend) => (await joining(call(runtimeAt(where).Sandbox, backend), backend)) as Result,
    await backendAt(where),
  );
}

/** The package's own builder. Finding a snapshot takes time, so that waits for the call that ends the chain. */
export function sandboxBuilder(name: string): SandboxBuilder {
  const builder = loadRuntime().Sandbox.builder(name);
  const methods = builder as unknown as Record<string, Method | undefined>;
  const around = (key: string, wrapper: (original: Method, ...args: unknown[]) => unknown): void => {
    const original = methods[key]?.bind(builder);
    if (original) methods[key] = (...args) => wrapper(original, ...args);
  };
  const bootFrom = methods.fromSnapshot?.bind(builder);
  let snapshot: SnapshotRef | undefined;
  let hasImage = false;

  methods.fromSnapshot = (ref) => {
    snapshot = ref as SnapshotRef;
    targetOf(snapshot);
    return builder;
  };
  for (const key of ["image", "imageWith"]) {
    around(key, (original, ...args) => {
      hasImage = true;
      return original(...args);
    });
  }
  for (const key of TERMINALS) {
    around(key, (original) =>
      throughRuntime(async (statics, backend) => {
        if (snapshot === undefined) return original();
        if (hasImage) {
          throw new InvalidArgumentError(
            `Sandbox "${name}" was given both an image and a snapshot`,
            "Leave out image(): a snapshot brings its own.",
          );
        }
        if (!bootFrom || backend.kind === "cloud") throw cannotBoot(name, snapshot, backend);
        // An existing sandbox keeps its own disk, and its snapshot may be long gone.
        if (key === "connectOrCreate" && (await exists(statics, name))) return original();
        const { digest, path } = await bootable(snapshot);
        const { PARENT_LABEL } = await import("../msb/lineage.js");
        bootFrom(path);
        builder.label(PARENT_LABEL, digest);
        return original();
      }),
    );
  }
  return builder as SandboxBuilder;
}

function cannotBoot(name: string, ref: SnapshotRef, backend: Backend): UnsupportedError {
  const reference = JSON.stringify(typeof ref === "string" ? ref : ref.reference);
  return new UnsupportedError(
    backend.kind === "cloud"
      ? "fromSnapshot() cannot boot a sandbox in the cloud"
      : "The installed microsandbox package has no fromSnapshot()",
    `Get the snapshot from msbsnap, \`const snap = await Snapshot.open(${reference})\`. Then, with the Sandbox of ` +
      `microsandbox 0.7 itself, call \`Sandbox.restore(snap.reference).name(${JSON.stringify(name)}).restore()\`. ` +
      "That builder has cpus(), memory(), user(), volume() and port(), but no env(), workdir() or label().",
  );
}

async function bootable(ref: SnapshotRef): Promise<Snapshot> {
  if (typeof ref !== "string" && bindings.get(ref)?.backend.kind === "cloud") {
    throw new UnsupportedError("A snapshot in the cloud cannot boot on this machine", "Use a local snapshot.");
  }
  const snapshot = await Snapshot.open(ref);
  if (snapshot.toJSON().generation !== "0.7") return snapshot;
  throw new UnsupportedError(
    `${snapshot.path} is in the format of msb 0.7, which the installed microsandbox package cannot boot`,
    "Convert it with `msbsnap save`, then `msbsnap load` into this package's home.",
  );
}

async function exists(statics: Runtime["Sandbox"], name: string): Promise<boolean> {
  try {
    await statics.get(name);
    return true;
  } catch (error) {
    if (translated(error) instanceof SandboxNotFoundError) return false;
    throw error;
  }
}

async function joining(result: Promise<unknown>, backend: Backend): Promise<unknown> {
  try {
    return joined(await result, backend);
  } catch (error) {
    throw translated(error);
  }
}

/** Wraps whatever can lead to a sandbox's handle, so that `snapshot()` is ours however the handle was reached. */
function joined(value: unknown, backend: Backend): unknown {
  if (typeof value !== "object" || value === null) return value;
  if ("sandboxes" in value && Array.isArray(value.sandboxes)) {
    return { ...value, sandboxes: value.sandboxes.map((handle) => joined(handle, backend)) };
  }
  const { Sandbox, SandboxHandle } = loadRuntime();
  if (!(value instanceof Sandbox || value instanceof SandboxHandle || "awaitSandbox" in value)) return value;
  return new Proxy(value, {
    get(target, key) {
      if (key === "snapshot" && target instanceof SandboxHandle)
        return (name: string) => capture(target, name, backend);
      const member: unknown = Reflect.get(target, key);
      if (typeof member !== "function" || key === "constructor") return member;
      return (...args: unknown[]) => {
        const result: unknown = member.apply(target, args);
        return result instanceof Promise ? joining(result, backend) : result;
      };
    },
  });
}

function capture(handle: Microsandbox.SandboxHandle, name: string, backend: Backend): Promise<Snapshot> {
  return withBackend(async () => {
    // This rejects if the handle's sandbox has given way to another of the same name.
    await joining(handle.refresh(), backend);
    const record = await backend.create({ name, source: { kind: "sandbox", name: handle.name }, labels: [] });
    return new Snapshot(backend, record);
  }, backend);
}
