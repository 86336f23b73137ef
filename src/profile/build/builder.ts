import { randomBytes } from "node:crypto";
import { chmod, mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { SnapshotRecord } from "../../backend/backend.js";
import { makeFolders } from "../../os/durable.js";
import { tryLock, withLock } from "../../os/lock.js";
import type { Home } from "../../msb/home.js";
import { type Driver, driverFor, type RunningSandbox } from "../../msb/driver.js";
import { BootFailedError } from "../errors.js";
import { buildersFolder, buildFile } from "../paths.js";
import type { Request } from "../request.js";
import { hashOf } from "../spec/stage.js";
import type { EnsureOptions, PullPolicy } from "../types.js";
import { INPUT_MOUNT } from "./guest.js";

/** A sandbox that exists for one build. */
export interface Builder {
  readonly name: string;
  /** The host's side of `INPUT_MOUNT`. */
  readonly inputs: string;
  /** Boots `parent`, or else the profile's image. */
  boot(parent: SnapshotRecord | null, pullPolicy: PullPolicy): Promise<RunningSandbox>;
}

/** The builder is removed afterwards. If this process dies first, the next build removes it. */
export async function withBuilder<Result>(
  request: Request,
  work: (builder: Builder) => Promise<Result>,
): Promise<Result> {
  const { home, plan, settings } = request;
  const driver = await driverFor(home);
  await makeFolders(buildersFolder(home));
  await removeAbandoned(driver, home);

  const name = `msbsnap-${randomBytes(6).toString("hex")}`;
  const inputs = join(buildersFolder(home), name);
  const lock = tryLock(`${inputs}.lock`);
  const boot: Builder["boot"] = (parent, pullPolicy) =>
    driver
      .boot(name, {
        ...settings,
        from: parent ? { snapshot: parent.reference } : plan,
        pullPolicy,
        network: plan.network,
        mount: { host: inputs, guest: INPUT_MOUNT },
      })
      .catch((cause: Error) => {
        const hint = `Check that \`msb run ${plan.image}\` works here, and SANDBOX_VCPUS.`;
        throw new BootFailedError(`The builder could not start ${plan.image}: ${cause.message}`, hint, { cause });
      });
  try {
    await mkdir(inputs);
    await chmod(inputs, 0o755);
    return await work({ name, inputs, boot });
  } finally {
    await remove(driver, home, name);
    lock?.release();
  }
}

/** A boot follows the pull policy, which `msb pull` has no option for. `needed` is asked under the image's lock. */
export function pullImage(request: Request, needed: () => boolean, { signal, onLog }: EnsureOptions): Promise<void> {
  const { home, plan } = request;
  const pull = async (): Promise<void> => {
    if (!needed()) return;
    onLog?.(`==> pull ${plan.image}`);
    await withBuilder(request, (builder) => builder.boot(null, plan.pullPolicy));
  };
  return withLock(buildFile(home, hashOf(plan.image), "lock"), pull, { signal });
}

/** A builder's lock is taken before its folder is made, so a folder with a free lock has no owner. */
async function removeAbandoned(driver: Driver, home: Home): Promise<void> {
  for (const entry of await readdir(buildersFolder(home), { withFileTypes: true })) {
    const lock = entry.isDirectory() && tryLock(join(buildersFolder(home), `${entry.name}.lock`));
    if (!lock) continue;
    await remove(driver, home, entry.name);
    lock.release();
  }
}

async function remove(driver: Driver, home: Home, name: string): Promise<void> {
  const inputs = join(buildersFolder(home), name);
  try {
    await driver.remove(name);
    for (const path of [inputs, `${inputs}.lock`]) await rm(path, { recursive: true, force: true });
  } catch {
    // This must not cost a finished build, or hide why one failed. The folder stays, so the next build tries again.
  }
}
