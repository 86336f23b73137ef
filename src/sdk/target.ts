import type { Backend, SnapshotRecord, Target } from "../backend/backend.js";
import { defaultBackend } from "../backend/choice.js";
import { explained, InvalidArgumentError } from "../errors.js";
import type { Home } from "../msb/home.js";

/** @internal What a `Snapshot` or a `SnapshotHandle` stands for. */
export interface Binding {
  readonly backend: Backend;
  readonly record: SnapshotRecord;
}

/** A `Snapshot` or a `SnapshotHandle`. */
export interface SnapshotObject {
  readonly reference: string;
  readonly referenceKind: "id" | "path";
  readonly digest: string;
}

/** A name, a path, a digest, a unique digest prefix, or an object that this SDK returned. */
export type SnapshotRef = string | SnapshotObject;

/** @internal */
export const bindings: WeakMap<SnapshotObject, Binding> = new WeakMap();

/** @internal Runs `work` on the default backend. Every SDK call goes through here, so that system errors get a next step. */
export async function withBackend<Result>(
  work: (backend: Backend) => Promise<Result>,
  backend?: Backend,
): Promise<Result> {
  try {
    return await work(backend ?? (await defaultBackend()));
  } catch (error) {
    throw explained(error);
  }
}

/** @internal Runs `work` on the backend that `ref` belongs to. */
export function withTarget<Result>(
  ref: SnapshotRef,
  work: (backend: Backend, target: Target) => Promise<Result>,
): Promise<Result> {
  return withBackend(
    (backend) => work(backend, targetOf(ref)),
    typeof ref === "string" ? undefined : bindings.get(ref)?.backend,
  );
}

/** @internal Runs local-only `work`, which the cloud backend rejects in the name of `operation`. */
export function withHome<Result>(operation: string, work: (home: Home) => Promise<Result>): Promise<Result> {
  return withBackend(async (backend) => work(await backend.home(operation)));
}

/** @internal */
export function withLocalTarget<Result>(
  operation: string,
  ref: SnapshotRef,
  work: (home: Home, target: Target) => Promise<Result>,
): Promise<Result> {
  return withTarget(ref, async (backend, target) => work(await backend.home(operation), target));
}

/** @internal */
export function targetOf(ref: SnapshotRef): Target {
  const target = typeof ref === "string" ? ref : bindings.get(ref)?.record;
  if (target) return target;
  throw new InvalidArgumentError("No snapshot was named", "Pass a name, a path, a digest, or an object from this SDK.");
}
