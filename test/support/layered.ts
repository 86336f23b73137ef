import { createHash } from "node:crypto";
import { linkSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Descriptor, merkleIntegrity } from "../../src/artifact/descriptor.js";
import { newDescriptor07, newId } from "../../src/artifact/formats/0.7.js";
import { smallFilesOf } from "../../src/artifact/formats/formats.js";
import { rootOfFile } from "../../src/artifact/integrity.js";
import { now } from "../../src/artifact/timestamp.js";
import { KiB, makeDisk, noise } from "./disks.js";
import { tempDir } from "./home.js";

export interface Layered {
  path: string;
  descriptor: Descriptor;
}

interface Options {
  parent?: Layered;
  /** Its only layer is its parent's. */
  shares?: boolean;
  /** The files of a directory volume. */
  volume?: Buffer[];
  fields?: Partial<Descriptor>;
}

const SIZE = 256 * KiB;
const IMAGE = { ref: "localhost/tiny:test", manifestDigest: `sha256:${"ab".repeat(32)}` };

/** A small snapshot of msb 0.7, in a folder of this name that is in no home. */
export async function layered(name: string, { parent, shares, volume, fields }: Options = {}): Promise<Layered> {
  const path = join(tempDir(), name);
  const put = (file: string) => (mkdirSync(dirname(join(path, file)), { recursive: true }), join(path, file));
  const id = shares ? (parent?.descriptor.layers[0].id as string) : newId("layer");
  const file = `layers/${id}.raw`;
  if (shares) linkSync(join(parent?.path as string, file), put(file));
  else makeDisk({ size: SIZE, writes: [{ offset: 8 * KiB, bytes: noise(64 * KiB, id) }] }, put(file));
  const integrity = merkleIntegrity(await rootOfFile(join(path, file), "", {}), SIZE);

  const content = (bytes: Buffer) => ({
    bytes: bytes.length,
    digest: createHash("sha256").update(bytes).digest("hex"),
  });
  const listing = Buffer.from("listing");
  const data = { kind: "directory", descriptor: content(listing), files: volume?.map(content) };
  if (volume) writeFileSync(put("owned/data/directory.bin"), listing);
  for (const bytes of volume ?? []) writeFileSync(put(`owned/data/files/${content(bytes).digest}`), bytes);
  const owned = { "microsandbox.owned-volumes": [{ mount_id: "data", data }] };

  const descriptor = newDescriptor07({
    createdAt: now(),
    parent: parent?.descriptor.id ?? null,
    image: IMAGE,
    sourceSandbox: null,
    labels: [],
    fstype: "ext4",
    ...(volume && { extensions: owned, requires: Object.keys(owned) }),
    ...fields,
    layers: [{ id, format: "raw", diskSize: SIZE, integrity }],
  });
  for (const [small, text] of smallFilesOf(descriptor)) writeFileSync(put(small), text);
  return { path, descriptor };
}
