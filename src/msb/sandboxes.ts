import { join } from "node:path";
import * as v from "valibot";
import { hexOf, sha256Of } from "../artifact/digest.js";
import type { Descriptor } from "../artifact/descriptor.js";
import { JsonObject, Sha256, Word } from "../artifact/schemas.js";
import { waitForLock } from "../os/lock.js";
import { hasCode, SandboxNotFoundError, SandboxRunningError, UnsupportedError } from "../errors.js";
import { Pace } from "../pacer.js";
import { databaseStamp, queryMsb } from "./database.js";
import type { Home } from "./home.js";

/** A VM may hold its lock for a moment after msb has recorded its stop. */
const STOP_GRACE_MS = 2000;

export interface SandboxInfo {
  readonly id: number;
  readonly name: string;
  readonly status: string;
  /** The VM process of its latest run, while msb believes that it lives. */
  readonly pid: number | null;
  readonly config: Record<string, unknown>;
  readonly folder: string;
}

const SANDBOX_QUERY = `
  SELECT id, name, status, config,
    (SELECT pid FROM run WHERE sandbox_id = sandbox.id AND terminated_at IS NULL ORDER BY id DESC) AS pid
  FROM sandbox WHERE name = ?`;

const CapturableConfig = v.object({
  image: v.object({ Oci: v.object({ reference: Word, root_disk: v.nullish(v.object({ kind: v.string() })) }) }),
  manifest_digest: Sha256,
  mounts: v.nullish(v.array(v.object({ type: v.optional(v.string()), guest: v.optional(v.string()) })), []),
});

export function readSandbox(home: Home, name: string): SandboxInfo {
  type Row = Omit<SandboxInfo, "config" | "folder"> & { config: string };
  const row = queryMsb(home, (database) => database.prepare<[string], Row>(SANDBOX_QUERY).get(name));
  if (!row)
    throw new SandboxNotFoundError(
      `There is no sandbox ${JSON.stringify(name)} in ${home.root}`,
      "List them with `msb ls`.",
    );
  return { ...row, config: v.parse(JsonObject, JSON.parse(row.config)), folder: join(home.sandboxes, name) };
}

/** Runs `work` on a stopped or crashed sandbox, which cannot start or be removed meanwhile. */
export async function withStoppedSandbox<Result>(
  home: Home,
  name: string,
  signal: AbortSignal | undefined,
  work: (sandbox: SandboxInfo) => Promise<Result>,
): Promise<Result> {
  const stamp = databaseStamp(home);
  const pace = new Pace(signal);
  const seen = checkStopped(readSandbox(home, name));
  if (pace.due) await pace.rest();
  const path = join(home.root, "run", "locks", `${hexOf(sha256Of(name)).slice(0, 32)}.lock`);
  // Shared, so that captures of one sandbox do not refuse each other. A VM needs it exclusively.
  const lock = await waitForLock(path, STOP_GRACE_MS, { mode: "shared", signal });
  if (!lock) throw inUse(name, "in use");
  try {
    return await work(databaseStamp(home) === stamp ? seen : checkStopped(readSandbox(home, name)));
  } finally {
    lock.release();
  }
}

/** The image under a sandbox's writable disk. Refuses a sandbox that one disk cannot stand for. */
export function pinnedImage({ name, config }: SandboxInfo): Descriptor["image"] {
  const refusal = (why: string): Error =>
    new UnsupportedError(
      `Sandbox ${name} ${why}`,
      "Only an OCI image with the default, managed root disk can be captured.",
    );
  const parsed = v.safeParse(CapturableConfig, config);
  if (!parsed.success) throw refusal("was not made from a pinned OCI image");
  const { reference, root_disk } = parsed.output.image.Oci;
  if (root_disk && root_disk.kind !== "managed") throw refusal(`has a ${root_disk.kind} root disk`);
  const owned = parsed.output.mounts.filter((mount) => mount.type === "Owned").map((mount) => mount.guest);
  if (owned.length > 0) {
    throw new UnsupportedError(
      `Sandbox ${name} has owned volumes (${owned.join(", ")}), which a disk snapshot would leave behind`,
      "Capture it with `msb snapshot create`.",
    );
  }
  return { ref: reference, manifestDigest: parsed.output.manifest_digest };
}

function checkStopped(sandbox: SandboxInfo): SandboxInfo {
  const { name, status, pid } = sandbox;
  // msb notices a killed VM only when it next runs.
  if (status === "Stopped" || status === "Crashed" || (status === "Running" && pid !== null && !isAlive(pid)))
    return sandbox;
  throw inUse(name, status.toLowerCase());
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return !hasCode(error, "ESRCH");
  }
}

function inUse(name: string, state: string): SandboxRunningError {
  return new SandboxRunningError(
    `Sandbox ${name} is ${state}, and must be stopped to be captured`,
    `Run \`msb stop ${name}\` first.`,
  );
}
