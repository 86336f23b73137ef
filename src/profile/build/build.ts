import { randomBytes } from "node:crypto";
import type { SnapshotRecord } from "../../backend/backend.js";
import { SourceChangedError } from "../../errors.js";
import { cachedImage } from "./image.js";
import { labelsFor } from "../cache/labels.js";
import { buildFile } from "../paths.js";
import type { Request } from "../request.js";
import type { BaseImage, Stage } from "../spec/stage.js";
import type { EnsureOptions } from "../types.js";
import { withBuilder } from "./builder.js";
import { Guest, INPUT_MOUNT } from "./guest.js";
import { BuildLog, StepProblem } from "./log.js";
import { profileSteps } from "./profile-steps.js";
import { workspaceSteps } from "./workspace-steps.js";

// Stopping a sandbox may kill it, so the disk is flushed first.
const FINISH = `{ umount ${INPUT_MOUNT} && rmdir ${INPUT_MOUNT}; } 2>/dev/null || :; sync`;

export interface Order {
  readonly request: Request;
  readonly stage: Stage;
  readonly image: BaseImage;
  readonly parent: SnapshotRecord | null;
}

/** Runs a stage's steps in a new microVM and captures its disk. */
export function buildStage(
  { request, stage, image, parent }: Order,
  { signal, onLog, onProgress }: EnsureOptions & { readonly signal: AbortSignal },
): Promise<SnapshotRecord> {
  const { backend, home, plan, workspace } = request;
  const steps = stage.kind === "workspace" && workspace ? workspaceSteps(workspace) : profileSteps(plan);
  const started = performance.now();

  return withBuilder(request, async (builder) => {
    const { stepTimeoutMs } = plan;
    const log = await BuildLog.create(buildFile(home, stage.hash, "log"), { signal, onLog, stepTimeoutMs });
    try {
      await steps.prepare(log, builder.inputs);
      const sandbox = await log.step(`boot ${parent?.name ?? plan.image}`, () => builder.boot(parent, "never"));
      if (!parent && cachedImage(request)?.digest !== image.digest) {
        throw new SourceChangedError(`${plan.image} was pulled again after it was hashed`, "Run it again.");
      }

      const guest = new Guest(sandbox, Object.fromEntries(plan.env.map(({ name, value }) => [name, value])));
      const versions = await steps.run(log, guest, builder.inputs);
      await log.step("stop", async (step) => {
        await guest.run(step, { script: FINISH, root: true });
        await sandbox.stop().catch((error: Error) => Promise.reject(new StepProblem(`failed: ${error.message}`)));
      });

      await log.write(["==> capture"]);
      return await backend.create({
        // Each build has a name of its own, so that the last good snapshot is never overwritten.
        name: `${stage.kind}-${stage.hash.slice(0, 12)}-${randomBytes(4).toString("hex")}`,
        source: { kind: "sandbox", name: builder.name },
        parent: parent ?? undefined,
        labels: labelsFor(stage.hash, { buildDurationMs: Math.round(performance.now() - started), versions }),
        recordIntegrity: true,
        withoutMounts: true,
        signal,
        onProgress,
      });
    } finally {
      await log.close();
    }
  });
}
