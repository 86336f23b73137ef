import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { sha256Of } from "../../src/artifact/digest.js";
import { currentSettings } from "../../src/msb/home.js";
import { metadataFile, parseImage } from "../../src/image/cache.js";
import { vmdkFor } from "../../src/image/vmdk.js";
import { Snapshot } from "../../src/sdk/index.js";
import { makeDisk, noise, smallLayout } from "./disks.js";

export const LAYERED_IMAGE = "localhost/layered:test";

/** Noise behind an EROFS superblock that states its length. */
export function erofsOf(seed: string, blocks = 20) {
  const bytes = Buffer.from(noise(blocks * 4096, seed)).fill(0, 0, 4096);
  bytes.writeUInt32LE(0xe0f5e1e2, 1024);
  bytes.writeUInt8(12, 1036);
  bytes.writeUInt32LE(blocks, 1060);
  return bytes;
}

/** Writes a file as msb does, under another name first. */
export function renameIn(path: string, content: Buffer | string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.part`, content);
  renameSync(`${path}.part`, path);
}

/** Puts `LAYERED_IMAGE` into the current home's cache, and gives the paths of its files. Each `build` has other bytes. */
export function cacheLayeredImage(build = "") {
  const { home } = currentSettings();
  const config = JSON.stringify({ rootfs: { diff_ids: [sha256Of("layer")] } });
  const manifest = JSON.stringify({ config: { digest: sha256Of(config) } });
  const metadata = JSON.stringify({
    manifest_digest: sha256Of(manifest),
    config_digest: sha256Of(config),
    raw_manifest_json: manifest,
    raw_config_json: config,
    config: { cmd: ["/bin/sh"] },
    layers: [{ diff_id: sha256Of("layer") }],
  });
  const image = parseImage(Buffer.from(metadata));
  const [fsmeta, layer, vmdk, manifestFile] = [...image.objects, image.vmdk, metadataFile(LAYERED_IMAGE)].map((file) =>
    join(home.cache, file),
  );
  renameIn(fsmeta, erofsOf(`fsmeta ${build}`, 2));
  renameIn(layer, erofsOf(`layer ${build}`));
  renameIn(vmdk, vmdkFor(home, image));
  renameIn(manifestFile, metadata);
  return { fsmeta, layer, vmdk, manifestFile };
}

export function snapshotOnLayeredImage(name = "base", { integrity = true } = {}) {
  const builder = Snapshot.builder(name).fromDisk(makeDisk(smallLayout(name)), LAYERED_IMAGE);
  return (integrity ? builder.recordIntegrity() : builder).create();
}
