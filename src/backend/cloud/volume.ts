import { posix } from "node:path";
import * as v from "valibot";
import { parseDescriptor, RESTORE_HINT } from "../../artifact/parse.js";
import { DESCRIPTOR_FILE, SMALL_FILES } from "../../artifact/file-names.js";
import type { Layer, Descriptor } from "../../artifact/descriptor.js";
import { Size } from "../../artifact/schemas.js";
import { ForeignFilesError, SnapshotIntegrityError, SnapshotNotFoundError } from "../../errors.js";
import type { Target } from "../backend.js";
import { recordOf } from "../record.js";
import { type CloudClient, type CloudRequest, isAbsent, route } from "./client.js";
import { CloudError } from "./errors.js";
import { type Found, Id } from "./replies.js";

const Stat = v.object({ metadata: v.object({ kind: v.string(), size: Size }) });
const Listing = v.object({ entries: v.array(v.object({ path: v.string() })) });

/** An artifact directory on the organisation's default volume. */
interface Artifact {
  /** The route of that volume's files. */
  readonly files: string;
  readonly path: string;
  readonly descriptor: Descriptor;
}

export async function findOnVolume(client: CloudClient, target: Target): Promise<Found> {
  const artifact = await readArtifact(client, target);
  const { path, descriptor } = artifact;
  const faults = await Promise.all(descriptor.layers.map((layer) => faultOf(client, artifact, layer)));
  const problem = faults.find((fault) => fault !== null);
  const fault = problem
    ? new SnapshotIntegrityError(`${path} on the cloud volume is damaged: ${problem}`, RESTORE_HINT)
    : undefined;
  return { record: recordOf({ path, name: posix.basename(path), descriptor, fault, allocatedBytes: null }), fault };
}

/** The service deletes whatever is under a path, so first make sure that it is one snapshot and nothing else. */
export async function removeFromVolume(client: CloudClient, target: Target, force = false): Promise<void> {
  const artifact = await readArtifact(client, target);
  const { files, path, descriptor } = artifact;
  if (/^(\.{0,2}|~)$/.test(posix.basename(path))) {
    throw new ForeignFilesError(`"${path}" may be the whole volume`, "Give a path that ends in the snapshot's name.");
  }
  const own = [...SMALL_FILES, ...descriptor.layers.map((layer) => layer.file.replace(/\/.*/, ""))];
  const names = await namesIn(client, artifact);
  if (names === null && !force) {
    throw new ForeignFilesError(
      `The service did not list ${path} on the cloud volume, so it may hold other files than the snapshot's`,
      "Use --force to delete the folder with whatever is in it.",
    );
  }
  const foreign = names?.find((name) => !own.includes(name));
  if (foreign !== undefined) {
    throw new ForeignFilesError(
      `${path} on the cloud volume holds "${client.quote(foreign)}", which is not part of the snapshot`,
      "Move or delete that first.",
    );
  }
  const headers = { ...about(path).headers, "x-msb-file-recursive": "true" };
  await client.bytes(files, { method: "DELETE", headers });
}

async function readArtifact(client: CloudClient, target: Target): Promise<Artifact> {
  const path = (typeof target === "string" ? target : target.reference).replace(/(?<=.)\/+$/, "");
  const { id } = await client.json(v.object({ id: Id }), "/v1/volumes/default");
  const files = route`/v1/volumes/${id}/files`;
  const descriptorAt = `${path}/${DESCRIPTOR_FILE}`;
  const bytes = await client.bytes(`${files}/content`, about(descriptorAt)).catch((cause: unknown) => {
    if (!isAbsent(cause)) throw cause;
    throw new SnapshotNotFoundError(`The cloud volume has no snapshot at ${path}`, "Check the path.", { cause });
  });
  const descriptor = parseDescriptor(bytes, `${descriptorAt} on the cloud volume`);
  if (typeof target !== "string" && target.digest !== descriptor.digest) {
    throw new SnapshotNotFoundError(
      `Snapshot ${target.digest} at ${path} has been replaced`,
      "Open the path again to get the new one.",
    );
  }
  return { files, path, descriptor };
}

async function faultOf(client: CloudClient, { files, path }: Artifact, layer: Layer): Promise<string | null> {
  try {
    const { kind, size } = (await client.json(Stat, `${files}/stat`, about(`${path}/${layer.file}`))).metadata;
    if (kind !== "file") return `${layer.file} is not a regular file`;
    return size === (layer.fileSize ?? size) ? null : `${layer.file} has ${size} bytes, not ${layer.fileSize}`;
  } catch (error) {
    if (!isAbsent(error)) throw error;
    return `${layer.file} is missing`;
  }
}

/** Null if the service cannot say. */
async function namesIn(client: CloudClient, { files, path }: Artifact): Promise<string[] | null> {
  try {
    const names = (await client.json(Listing, files, about(path))).entries.map((entry) => posix.basename(entry.path));
    // The descriptor was just read, so a listing without it is not this folder's.
    return names.includes(DESCRIPTOR_FILE) ? names : null;
  } catch (error) {
    // The folder is there, so this is a revision of the API that cannot list one.
    if (error instanceof CloudError && (error.status === 404 || error.status === 405)) return null;
    throw error;
  }
}

function about(path: string): CloudRequest {
  return { headers: { "x-msb-file-path": Buffer.from(path).toString("base64url") } };
}
