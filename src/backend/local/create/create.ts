import { withSources } from "../../../disk/source-file.js";
import { UnsupportedError } from "../../../errors.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import { withStaging } from "../../../os/staging.js";
import { checkDestination, generationFor, publishSnapshot, replaceable } from "../../../store/destination.js";
import { openSnapshot } from "../../../store/open.js";
import { seal, stageFolder, withStoreLock } from "../../../store/publish.js";
import { resolveSound } from "../../../store/resolve.js";
import type { CreateRequest, SnapshotRecord } from "../../backend.js";
import { recordOf } from "../../record.js";
import { capture, type KeepRoot, keepWhole } from "./capture.js";
import type { Job } from "./job.js";
import { keepLayered } from "./layered.js";
import { FolderOutlet } from "./outlet.js";
import { Ancestry } from "./parent.js";
import { checkFits06, checkRequest } from "./request.js";
import { withSource } from "./source.js";

const TAKEN_HINT = "Choose another name, or replace it with --force.";

export async function create(home: Home, request: CreateRequest): Promise<SnapshotRecord> {
  checkRequest(request);
  const { name, force, layered, signal } = request;
  const generation = generationFor(home, request) ?? "0.6";
  if (layered && generation === "0.6") {
    throw new UnsupportedError(
      "A snapshot for msb 0.6 cannot have layers",
      "Leave out --layered, or write for a later msb with --msb 0.7.",
    );
  }
  const folder = request.destDir === undefined ? home.snapshots : absolutePath(request.destDir);
  const sandbox = request.source.kind === "sandbox" ? request.source.name : undefined;
  const group = request.group ?? (request.unnamed && generation === "0.7" ? sandbox : undefined);
  const to = { folder, name, generation, group };
  checkDestination(to);
  // Now, so as not to copy for nothing, and again under the lock.
  await replaceable(home, to, force, TAKEN_HINT);
  const chosen = request.parent === undefined ? null : await resolveSound(home, request.parent);

  return withSource(home, request, generation, async (source) => {
    const notes = generation === "0.6" ? checkFits06(home, source) : [];
    const ancestry = new Ancestry(home, source, generation, chosen);
    const made = await withStaging(folder, async (staging) => {
      const staged = await stageFolder(staging);
      const { describe, roots } = await withSources(
        (sources) => {
          const job = { request, generation, sources, notes, outlet: new FolderOutlet(staged) };
          return capture(source, job, layered ? asLayers(home, ancestry, job) : (disk) => keepWhole(disk, true, job));
        },
        layered ? "parts" : "all",
      );
      return withStoreLock(home, signal, async () => {
        const replaced = await replaceable(home, to, force, TAKEN_HINT);
        // A parent that was named by its path need not be in the index, but it must still be there.
        if (chosen) await resolveSound(home, chosen);
        await seal(staged, describe(await ancestry.parent(replaced)), { roots });
        signal?.throwIfAborted();
        return publishSnapshot(home, staged, to, replaced, staging, TAKEN_HINT, signal);
      });
    });
    notes.push(...made.notes, ...(await ancestry.advanceTo(made.descriptor?.id as string)));
    return { ...recordOf(made), notes };
  });
}

function asLayers(home: Home, ancestry: Ancestry, job: Job<FolderOutlet>): KeepRoot {
  return async (disk, own) => {
    const base = await ancestry.base();
    const kept = base
      ? await keepLayered(disk, own, await openSnapshot(home, base, job.sources, job.request.signal), job)
      : "it has no parent here to share layers with";
    if (typeof kept !== "string") return kept;
    job.notes.push(`the disk was copied whole: ${kept}`);
    return keepWhole(disk, true, job);
  };
}
