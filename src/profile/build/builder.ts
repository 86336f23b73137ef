import { randomBytes } from "node:crypto";
import { chmod, mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Sandbox } from "microsandbox";
import type { SnapshotRecord } from "../../backend/backend.js";
import { makeFolders } from "../../os/durable.js";
import { tryLock, withLock } from "../../os/lock.js";
import { MsbsnapError, SandboxNotFoundError } from "../../errors.js";
import type { Home } from "../../msb/home.js";
import { loadRuntime, runtimeAt, translated } from "../../msb/runtime.js";
import { BootFailedError } from "../errors.js";
import { buildersFolder, buildFile } from "../paths.js";
import type { Request } from "../request.js";
import { hashOf } from "../spec/stage.js";
import type { EnsureOptions, PullPolicy } from "../types.js";
import { INPUT_MOUNT } from "./guest.js";

const BUILDER_LABEL = "msbsnap.builder";

/** A sandbox that exists for one build. */
export interface Builder {
  readonly name: string;
  /** The host's side of `INPUT_MOUNT`. */
  readonly inputs: string;
  /** Boots `parent`, or else the profile's image. */
  boot(parent: SnapshotRecord | null, pullPolicy: PullPolicy): Promise<Sandbox>;
}

/** The builder is removed afterwards. If this process dies first, the next build removes it. */
export async function withBuilder<Result>(
  request: Request,
  work: (builder: Builder) => Promise<Result>,
): Promise<Result> {
  const { home } = request;
  loadRuntime();
  await makeFolders(buildersFolder(home));
  await removeAbandoned(home);

  const name = `msbsnap-${randomBytes(6).toString("hex")}`;
  const inputs = join(buildersFolder(home), name);
  const lock = tryLock(`${inputs}.lock`);
  try {
    await mkdir(inputs);
    await chmod(inputs, 0o755);
    return await work({ name, inputs, boot: (parent, pullPolicy) => boot(request, name, inputs, parent, pullPolicy) });
  } finally {
    await remove(home, name);
    lock?.release();
  }
}

/** The package pulls only for a sandbox that it starts. `needed` is asked once no one else is pulling this image. */
export function pullImage(request: Request, needed: () => boolean, { signal, onLog }: EnsureOptions): Promise<void> {
  const { home, plan } = request;
  const pull = async (): Promise<void> => {
    if (!needed()) return;
    onLog?.(`==> pull ${plan.image}`);
    await withBuilder(request, (builder) => builder.boot(null, plan.pullPolicy));
  };
  return withLock(buildFile(home, hashOf(plan.image), "lock"), pull, { signal });
}

async function boot(
  { home, plan, settings }: Request,
  name: string,
  inputs: string,
  parent: SnapshotRecord | null,
  pullPolicy: PullPolicy,
): Promise<Sandbox> {
  try {
    const builder = runtimeAt(home)
      .Sandbox.builder(name)
      .label(BUILDER_LABEL, String(process.pid))
      .cpus(settings.cpus)
      .memory(settings.memoryMiB)
      .pullPolicy(pullPolicy)
      .volume(INPUT_MOUNT, (mount) => mount.bind(inputs).readonly());
    if (parent) builder.fromSnapshot(parent.reference);
    else builder.image(plan.image).rootDisk(plan.diskMiB);
    if (!plan.network) builder.disableNetwork();
    return await builder.create();
  } catch (cause) {
    const error = translated(cause);
    if (error instanceof MsbsnapError) throw error;
    throw new BootFailedError(
      `The builder could not start ${plan.image}: ${(cause as Error).message}`,
      `Check that \`msb run ${plan.image}\` works here, and SANDBOX_VCPUS.`,
      { cause },
    );
  }
}

/** A builder's lock is taken before its folder is made, so a folder with a free lock has no owner. */
async function removeAbandoned(home: Home): Promise<void> {
  for (const entry of await readdir(buildersFolder(home), { withFileTypes: true })) {
    const lock = entry.isDirectory() && tryLock(join(buildersFolder(home), `${entry.name}.lock`));
    if (!lock) continue;
    await remove(home, entry.name);
    lock.release();
  }
}

async function remove(home: Home, name: string): Promise<void> {
  const inputs = join(buildersFolder(home), name);
  try {
    await runtimeAt(home)
      .Sandbox.get(name)
      .then((sandbox) => sandbox.destroy({ force: true }))
      .catch((error: unknown) => {
        if (!(translated(error) instanceof SandboxNotFoundError)) throw error;
      });
    for (const path of [inputs, `${inputs}.lock`]) await rm(path, { recursive: true, force: true });
  } catch {
    // This must not cost a finished build, or hide why one failed. The folder stays, so the next build tries again.
  }
}
