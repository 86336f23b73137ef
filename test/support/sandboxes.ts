// Sandboxes of msb 0.7, made and written to without a boot.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { currentHome, tempDir } from "./home.js";
import { IMAGE, loadTinyImage, msb, msbBinary } from "./msb.js";
import { must, run } from "./process.js";

export const newer = (...args: string[]) => msb(args, "0.7.2");
export const descriptorAt = (path: string) => JSON.parse(readFileSync(join(path, "snapshot.json"), "utf8"));

/** Gives the path of msb's own capture. */
export const msbCapture = async (name: string, sandbox: string, ...flags: string[]) =>
  (await newer("snapshot", "create", name, "--from-sandbox", sandbox, ...flags)).trim().split("\n").at(-1);

/** The newest layer's file, in a snapshot of generation 0.7. */
export function headLayerOf(path: string) {
  const { head, disk_format } = descriptorAt(path).state;
  return join(path, "layers", `${head}.${disk_format}`);
}

/** Has qemu compare a snapshot of generation 0.7 with an image. */
export const expectSameDisk = (path: string, image: string) =>
  must("qemu-img", ["compare", "-f", descriptorAt(path).state.disk_format, headLayerOf(path), image]);

export const sandboxFolder = (name: string) => join(currentHome(), "sandboxes", name);

/** With a runtime that only tells its version, msb prepares a sandbox's files and leaves it stopped. */
export async function prepareSandbox(name: string, ...args: string[]) {
  const runtime = join(tempDir(), "msb");
  writeFileSync(runtime, `#!/bin/sh\n[ "$1" = --version ] && exec "${msbBinary("0.7.2")}" --version`, { mode: 0o755 });
  const env = { MSB_PATH: runtime, MSB_LIBKRUNFW_PATH: join(msbBinary("0.7.2"), "../../lib/libkrunfw.so.5.6.1") };
  const { stderr } = await run(msbBinary("0.7.2"), [...args, "--name", name, "--no-net"], { env });
  if (!stderr.includes("launch contract")) throw new Error(stderr);
}

/** Gives its disk's path. */
export async function newSandbox(name: string, ...flags: string[]) {
  if (!existsSync(join(currentHome(), "cache/manifests"))) await loadTinyImage("tiny", "0.7.2");
  await prepareSandbox(name, "create", IMAGE, "--pull", "never", "--root-disk", "128M", ...flags);
  return join(sandboxFolder(name), "upper.ext4");
}

/** Gives its layers, oldest first. */
export async function restoredSandbox(name: string, snapshot: string) {
  await prepareSandbox(name, "restore", snapshot);
  const files = readdirSync(sandboxFolder(name));
  return [/\.(ext4|raw)$/, /-sealed.*qcow2$/, /-restore.*qcow2$/].flatMap((pattern) =>
    files.filter((file) => pattern.test(file)).map((file) => join(sandboxFolder(name), file)),
  );
}

/** What the VM process records when it first launches. */
export function recordLaunch(name: string, files: string[], record = "runtime/root-disk.json", more: object = {}) {
  const path = join(sandboxFolder(name), record);
  mkdirSync(dirname(path), { recursive: true });
  const layers = files.map((file, index) => ({
    layer_id: `layer_${String(index).padStart(32, "0")}`,
    path: file,
    format: file.endsWith(".qcow2") ? "qcow2" : "raw",
    integrity_root: null,
  }));
  const volume = { volume_id: `vol_${"0".repeat(32)}`, device_id: "vdb", layout: "managed-upper" };
  const schema = "microsandbox.runtime-root-disk/1";
  writeFileSync(path, JSON.stringify({ schema, ...volume, published_generation: 0, layers, ...more }));
}

/** Has `edit` change a raw copy of the disk, and makes the newest layer hold the difference, in clusters as msb's. */
export async function editLayers(layers: string[], edit: (raw: string) => unknown) {
  const [below, top] = layers.slice(-2);
  const [raw, next] = [join(tempDir(), "edited.raw"), `${top}.next`];
  await must("qemu-img", ["convert", "-O", "raw", top, raw]);
  await edit(raw);
  await must("qemu-img", ["create", "-f", "qcow2", "-F", "raw", "-b", raw, next]);
  await must("qemu-img", ["rebase", "-F", below.endsWith(".qcow2") ? "qcow2" : "raw", "-b", basename(below), next]);
  renameSync(next, top);
}
