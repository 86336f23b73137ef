import type { Descriptor, Layer } from "../../artifact/descriptor.js";
import { storedIntegrity } from "../../artifact/descriptor.js";
import { hexOf } from "../../artifact/digest.js";
import { parseDescriptor } from "../../artifact/parse.js";

/** The descriptor that msb 0.7 derives from one of 0.6. */
export function convertedTo07(source: Descriptor): Descriptor {
  const [head, virtual_size] = [`layer_${hexOf(source.digest).slice(32)}`, source.diskSize];
  const payload = { file_kind: "regular", integrity: storedIntegrity((source.layers[0] as Layer).integrity) };
  const layers = [{ layer_id: head, backing: null, format: "raw", virtual_size, payload }];
  const text = JSON.stringify({
    schema: "microsandbox.snapshot/1",
    snapshot_id: source.id,
    scope: "file",
    parent: source.parent && `snap_${hexOf(source.parent).slice(0, 32)}`,
    capture: {
      consistency: "crash-consistent",
      created_at: source.createdAt,
      source_checkpoint: null,
      source_lineage: source.sourceSandbox,
    },
    image: { reference: source.image.ref, manifest_digest: source.image.manifestDigest },
    state: { kind: "file", disk_format: "raw", filesystem: source.fstype, head, virtual_size, layers },
    extensions: {},
    requires: [],
  });
  return parseDescriptor(Buffer.from(text), source.digest);
}
