import * as v from "valibot";
import { parseDescriptor, RESTORE_HINT } from "../../artifact/parse.js";
import type { Descriptor } from "../../artifact/descriptor.js";
import { JsonObject, LabelsSchema, Sha256, Size, Word } from "../../artifact/schemas.js";
import { MsbsnapError, SnapshotIntegrityError } from "../../errors.js";
import type { SnapshotRecord } from "../backend.js";
import { recordOf } from "../record.js";

export const Id = Word;

export const CloudSnapshot = v.object({
  name: v.string(),
  location: v.variant("type", [
    v.object({ type: v.literal("managed"), id: Id }),
    v.object({ type: v.literal("host_volume"), path: Word }),
  ]),
  digest: Sha256,
  size_bytes: Size,
  manifest: JsonObject,
  labels: v.nullish(LabelsSchema),
});
export type CloudSnapshot = v.InferOutput<typeof CloudSnapshot>;

export type Found = { readonly record: SnapshotRecord; readonly fault: MsbsnapError | undefined };

/** A descriptor that is invalid, or is not the one that the digest names, is damage to this snapshot alone. */
export function readReply(snapshot: CloudSnapshot): Found {
  const { name, location, digest } = snapshot;
  const path = location.type === "managed" ? location.id : location.path;
  let descriptor: Descriptor | null = null;
  let fault: MsbsnapError | undefined;
  try {
    const where = `The descriptor of cloud snapshot ${JSON.stringify(name)}`;
    descriptor = parseDescriptor(Buffer.from(JSON.stringify(snapshot.manifest)), where);
    if (descriptor.digest !== digest) {
      fault = new SnapshotIntegrityError(`${where} has the digest ${descriptor.digest}, not ${digest}`, RESTORE_HINT);
    }
  } catch (error) {
    if (!(error instanceof MsbsnapError)) throw error;
    fault = error;
  }
  const record = recordOf({ path, name, descriptor, fault, allocatedBytes: null });
  const referenceKind = location.type === "managed" ? "id" : "path";
  const labels = snapshot.labels ?? record.labels;
  return { record: { ...record, digest, referenceKind, sizeBytes: snapshot.size_bytes, labels }, fault };
}
