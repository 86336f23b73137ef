// Captures straight into an archive. The descriptor and the sparse maps come before the data, so each disk is scanned first.
import { statSync, writeFileSync } from "node:fs";
import { owningStream } from "../../../archive/streams.js";
import type { ArchiveOutput } from "../../../archive/types.js";
import { type Descriptor, filesOf } from "../../../artifact/descriptor.js";
import { type Disk, restrict } from "../../../disk/disk.js";
import { appendAll, type Extent } from "../../../disk/extents.js";
import type { Sources } from "../../../disk/source-file.js";
import { InvalidArgumentError, SnapshotAlreadyExistsError } from "../../../errors.js";
import { openImage } from "../../../image/outgoing.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import { PRIVATE_FILE } from "../../../os/durable.js";
import { withStaging } from "../../../os/staging.js";
import { passOver } from "../../../pipeline/pass.js";
import type { OperationOptions } from "../../../progress.js";
import { generationFor } from "../../../store/destination.js";
import type { OutgoingFile } from "../../../store/outgoing.js";
import { resolveSound } from "../../../store/resolve.js";
import type { CreateRequest } from "../../backend.js";
import { planOf } from "../save/gather.js";
import { writeArchive } from "../save/save.js";
import { capture, keepWhole } from "./capture.js";
import type { Hashing, Outlet } from "./outlet.js";
import { Ancestry } from "./parent.js";
import { checkFits06, checkRequest } from "./request.js";
import { withSource } from "./source.js";
import type { CreateArchiveOpts, SnapshotArchive } from "./types.js";

export function createArchive(
  home: Home,
  request: CreateRequest,
  output: ArchiveOutput,
  { plainTar, level, withImage }: CreateArchiveOpts,
): Promise<SnapshotArchive> {
  return owningStream(output, async () => {
    checkRequest(request);
    checkInstallsNothing(request);
    const generation = generationFor(home, request) ?? "0.6";
    const chosen = request.parent === undefined ? null : await resolveSound(home, request.parent);

    return withSource(home, request, generation, async (source) => {
      // Only now, since another capture of this sandbox may have written it while this one waited.
      if (typeof output === "string" && !request.force) checkAbsent(absolutePath(output));
      const notes = generation === "0.6" ? checkFits06(home, source) : [];
      const ancestry = new Ancestry(home, source, generation, chosen);
      let id = "";
      const { digest, ...written } = await writeArchive(output, { ...request, plainTar, level }, async (sources) => {
        const imageFiles = withImage ? await openImage(home, source.image, sources, request) : undefined;
        const outlet = new ArchiveOutlet(home, sources);
        const job = { request, generation, sources, notes, outlet };
        const { describe } = await capture(source, job, (disk) => keepWhole(disk, !!request.recordIntegrity, job));
        const descriptor = describe(await ancestry.parent(null));
        // No lock keeps writers from a file that the user named, so it is hashed again as it is written.
        const files = outlet.filesOf(descriptor, source.sandbox === null);
        id = descriptor.id;
        return planOf([{ name: request.name, descriptor, origin: null, notes, files }], sources, imageFiles);
      });
      return { id, descriptorDigest: digest, ...written, notes: [...written.notes, ...(await ancestry.advanceTo(id))] };
    });
  });
}

/** Writes nothing: it finds each file's data and hash, and keeps them for the archive. */
class ArchiveOutlet implements Outlet {
  readonly #disks = new Map<string, Disk>();

  constructor(
    private readonly home: Home,
    private readonly sources: Sources,
  ) {}

  async keepDisk(file: string, disk: Disk, hashing: Hashing, options: OperationOptions): Promise<string | null> {
    const data: Extent[] = [];
    const onData = (blocks: readonly Extent[]): void => appendAll(data, blocks);
    const { root } = await passOver(disk, { ...hashing, phase: "scanning", onData }, options);
    this.#disks.set(file, restrict(disk, data));
    return root;
  }

  /** The archive's writer reads only files. This one lives on as a descriptor. */
  keepBytes(file: string, bytes: Buffer): Promise<void> {
    return withStaging(this.home.state, async (staging) => {
      const path = staging.newPath();
      writeFileSync(path, bytes, { mode: PRIVATE_FILE });
      await this.keepDisk(file, await this.sources.open(path), { hash: false }, {});
    });
  }

  filesOf(descriptor: Descriptor, hashesAgain: boolean): OutgoingFile[] {
    return filesOf(descriptor).map((large) => ({
      ...large,
      disk: this.#disks.get(large.file) as Disk,
      expected: hashesAgain ? large.integrity : null,
      title: "The disk, which changed while it was being read,",
    }));
  }
}

function checkInstallsNothing({ group, destDir, layered }: CreateRequest): void {
  if (group === undefined && destDir === undefined && !layered) return;
  throw new InvalidArgumentError(
    "A capture into an archive installs nothing, so it has no group, no folder and no layers to share",
    "Leave out --group, --dest-dir and --layered.",
  );
}

/** It may be the only copy of an earlier capture. */
function checkAbsent(path: string): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size === 0) return;
  throw new SnapshotAlreadyExistsError(`${path} exists already`, "Choose another name, or replace it with --force.");
}
