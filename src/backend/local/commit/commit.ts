// Writes a snapshot as an OCI image archive.
import { statSync } from "node:fs";
import { destinationFor, type Sink } from "../../../archive/output.js";
import type { ArchiveOutput } from "../../../archive/types.js";
import { withSources } from "../../../disk/source-file.js";
import { ForeignFilesError, InvalidArgumentError } from "../../../errors.js";
import { roughMeter } from "../../../guestfs/read.js";
import { configOf } from "../../../image/oci/config.js";
import { closingMembers, type LayerBlob, layerMembers, measureLayer } from "../../../image/oci/layout.js";
import { checkedTag, defaultTag } from "../../../image/oci/tag.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import { writeFully } from "../../../os/write.js";
import { withGuest } from "../../../store/guest.js";
import { checkLayers } from "../../../store/open.js";
import type { Target } from "../../../store/resolve.js";
import { openLayers } from "./layers.js";
import type { CommitOptions, CommitResult } from "./types.js";

export async function commit(
  home: Home,
  target: Target,
  output: ArchiveOutput,
  options: CommitOptions,
): Promise<CommitResult> {
  const tag = options.tag === undefined ? null : checkedTag(options.tag);
  const path = typeof output === "string" ? absolutePath(output) : null;
  if (path) checkPath(path, options);
  const { withSink } = await destinationFor(path ?? output, options.signal, { replace: true });
  return withSink(async (sink) => {
    const archive = new Archive(sink);
    const { layers, config, name, notes } = await writeLayers(home, target, archive, options);
    // Only now is it known that no file changed while it was read.
    const { bytes, ...digests } = closingMembers(layers, config, tag ?? name);
    await archive.append(bytes);
    return { tag: tag ?? name, ...digests, layers: layers.map(digestOf), path, archiveBytes: archive.size, notes };
  });
}

/** Writes nothing until every layer has been checked and read once. */
function writeLayers(
  home: Home,
  target: Target,
  archive: Archive,
  options: CommitOptions,
): Promise<{ layers: LayerBlob[]; config: Buffer; name: string; notes: string[] }> {
  return withGuest(home, target, options.signal, (guest, snapshot) =>
    withSources(async (sources) => {
      const { descriptor } = snapshot;
      if (options.verify !== false) await checkLayers(snapshot, options);
      const { image, base, own, bytes } = await openLayers(home, guest, descriptor.image, sources, options);
      const hashed = roughMeter(options, "hashing", bytes);
      const layers: LayerBlob[] = [];
      for (const source of [...base, ...own]) layers.push(await measureLayer(source, hashed));
      const ids = layers.map(digestOf);
      const config = configOf(image, descriptor, { base: ids.slice(0, base.length), own: ids.slice(base.length) });

      const total = layers.reduce((sum, { size }) => sum + size, 0);
      const written = roughMeter(options, "writing", total);
      for await (const chunk of layerMembers(layers)) {
        await archive.append(chunk);
        written(chunk.length);
      }
      const hasVolumes = "microsandbox.owned-volumes" in descriptor.extensions;
      const notes = hasVolumes ? ["the snapshot's volumes are not in the image"] : [];
      if (layers.some((layer) => layer.lostXattrs))
        notes.push("extended attributes with empty values are not in the image");
      return { layers, config, name: defaultTag(snapshot.name, descriptor.digest), notes };
    }, "parts"),
  );
}

function checkPath(path: string, { force }: CommitOptions): void {
  if (/\.(t?gz|t?xz|t?bz2|t?zst|zip)$/i.test(path)) {
    throw new InvalidArgumentError(
      `The name ${path} promises a compression, and commit writes a plain tar`,
      "End it in .tar, or write to - and pipe that through a compressor.",
    );
  }
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isFile() && stats.size > 0 && !force)
    throw new ForeignFilesError(`${path} exists`, "Choose another name, or replace it with --force.");
}

function digestOf({ digest }: LayerBlob): string {
  return digest;
}

class Archive {
  size = 0;

  constructor(private readonly sink: Sink) {}

  async append(chunk: Buffer): Promise<void> {
    if (this.sink.fd === null) await this.sink.write([chunk]);
    else writeFully(this.sink.fd, chunk, this.size);
    this.size += chunk.length;
  }
}
