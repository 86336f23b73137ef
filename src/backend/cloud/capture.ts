import * as v from "valibot";
import { pause } from "../../abort.js";
import {
  SandboxNotFoundError,
  SandboxRunningError,
  SnapshotAlreadyExistsError,
  UnsupportedError,
} from "../../errors.js";
import type { CreateRequest } from "../backend.js";
import { type CloudClient, isAbsent, route, ServiceFault } from "./client.js";
import { CloudError } from "./errors.js";
import { CloudSnapshot, Id } from "./replies.js";

const Operation = v.variant("status", [
  v.object({ id: Id, status: v.picklist(["queued", "in_progress"]) }),
  v.object({ id: Id, status: v.literal("succeeded"), result: CloudSnapshot }),
  v.object({ id: Id, status: v.literal("failed"), error: v.nullish(ServiceFault) }),
]);
type Operation = v.InferOutput<typeof Operation>;

const MAX_POLL_MS = 5000;
const TAKEN_CODES = ["snapshot_name_already_exists", "snapshot_already_exists", "name_already_exists"];

/** Asks the cloud to capture a sandbox, and waits for the snapshot. */
export async function capture(client: CloudClient, request: CreateRequest): Promise<CloudSnapshot> {
  const sandbox = supportedSource(request);
  const id = await sandboxId(client, sandbox);
  try {
    return await outcome(client, await submit(client, id, request), request);
  } catch (cause) {
    if (!(cause instanceof CloudError)) throw cause;
    if (/sandbox.*_running$/.test(cause.serviceCode ?? "")) {
      throw new SandboxRunningError(`Sandbox "${sandbox}" is running`, "Stop it first.", { cause });
    }
    if (cause.status !== 409 && !TAKEN_CODES.includes(cause.serviceCode ?? "")) throw cause;
    throw new SnapshotAlreadyExistsError(
      `The cloud already has a snapshot "${request.name}": ${cause.problem}`,
      "Choose another name, or replace it with --force.",
      { cause },
    );
  }
}

function supportedSource({ source, parent, exact, resumable, group, msb, layered }: CreateRequest): string {
  const refusal = (what: string): UnsupportedError =>
    new UnsupportedError(`The cloud backend cannot ${what}`, "Leave that option out.");
  if (source.kind !== "sandbox") throw refusal("capture a disk file");
  if (parent !== undefined) throw refusal("record a chosen parent");
  if (exact) throw refusal("be asked for an exact copy");
  if (resumable) throw refusal("capture resumable snapshots");
  if (group !== undefined) throw refusal("put a snapshot in a group");
  if (msb !== undefined) throw refusal("be asked for a generation of msb");
  if (layered) throw refusal("capture a layered snapshot");
  return source.name;
}

async function sandboxId(client: CloudClient, name: string): Promise<string> {
  try {
    return (await client.json(v.object({ id: Id }), route`/v1/sandboxes/by-name/${name}`)).id;
  } catch (cause) {
    if (!isAbsent(cause)) throw cause;
    throw new SandboxNotFoundError(`The cloud has no sandbox "${name}"`, "Run `msb list` to see them.", { cause });
  }
}

async function submit(client: CloudClient, id: string, request: CreateRequest): Promise<Operation> {
  const post = (source: object): Promise<Operation> =>
    client.json(Operation, "/v1/snapshots", {
      method: "POST",
      json: {
        ...source,
        name: request.name,
        dest_dir: request.destDir || undefined,
        labels: request.labels.length > 0 ? Object.fromEntries(request.labels) : undefined,
        force: request.force || undefined,
        record_integrity: request.recordIntegrity || undefined,
      },
    });
  // The API's revisions name the source differently. A request refused as malformed did nothing, so another is safe.
  return post({ source_sandbox_id: id }).catch(async (first: unknown) => {
    if (!isMalformed(first)) throw first;
    return post({ kind: "disk", sandbox_id: id }).catch((second: unknown) => {
      if (!isMalformed(second) || second.message === first.message) throw second;
      const problem = `${first.problem}. In the form that msb 0.7 sends, ${second.problem}`;
      throw new CloudError(problem, second.hint, { status: second.status, serviceCode: second.serviceCode });
    });
  });
}

function isMalformed(error: unknown): error is CloudError {
  return error instanceof CloudError && (error.status === 400 || error.status === 422);
}

async function outcome(client: CloudClient, started: Operation, request: CreateRequest): Promise<CloudSnapshot> {
  const { signal, onProgress } = request;
  const { pauseMs, operationMs } = client.timeouts;
  const what = `Capturing "${request.name}" (operation ${client.quote(started.id)})`;
  const goesOn = "The cloud may still finish it: list the snapshots before trying again.";
  const deadline = performance.now() + operationMs;
  let operation = started;
  for (let waitMs = pauseMs; ; waitMs = Math.min(2 * waitMs, MAX_POLL_MS)) {
    if (operation.status === "succeeded") return operation.result;
    if (operation.status === "failed") throw client.fault(`${what} failed`, operation.error ?? {}, "Try again.");
    if (performance.now() > deadline) throw new CloudError(`${what} took over ${operationMs / 60_000} min`, goesOn);
    onProgress?.({ phase: operation.status === "queued" ? "queued" : "capturing", done: 0, total: 0 });
    await pause(waitMs, signal);
    try {
      operation = await client.json(Operation, route`/v1/snapshot-operations/${started.id}`);
    } catch (cause) {
      if (!(cause instanceof CloudError)) throw cause;
      throw new CloudError(`${what} could not be followed: ${cause.problem}`, goesOn, { cause });
    }
  }
}
