// Which files make up a sandbox's disks. msb 0.7 may keep the writes in qcow2 layers, and may move the layers.
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { PAYLOAD_FILE } from "../artifact/file-names.js";
import { Format } from "../artifact/schemas.js";
import type { LayerFile } from "../disk/layers.js";
import { backingName } from "../disk/qcow2.js";
import { withSources } from "../disk/source-file.js";
import { FileNotFoundError, UnsupportedError } from "../errors.js";
import { validated } from "../json.js";
import { entriesOf } from "../os/folder.js";
import { statOf } from "../os/stamp.js";
import type { OwnedVolume, SandboxConfig } from "./sandbox-config.js";
import { readRecord, type SandboxInfo } from "./sandboxes.js";

/** Before msb 0.7.12 a guest can write all of this folder, the records of the layers included. */
const RUNTIME_FOLDER = "runtime";
/** From msb 0.7.12 on, this file says that the records have left that folder. */
const STATE_FILE = "state-layout.json";
const STATE_SCHEMA = "microsandbox.protected-layout/1";
/** Where growing, compacting or an upgrade moves layers to. The files that they came from stay behind, stale. */
const MOVED_FOLDER = /^(runtime\/)?\.(grow-|compact-|storage-migration(\/|$))/;
const MIGRATED_FOLDER = /^\.storage-migration($|\/(?!root-))/;

const Versioned = v.object({ schema: v.string(), phase: v.optional(v.unknown()) });
const ChainRecord = v.object({
  layout: v.optional(v.string()),
  growth_target: v.optional(v.unknown()),
  layers: v.pipe(v.array(v.object({ path: v.string(), format: Format })), v.minLength(1), v.maxLength(256)),
});

/** Where msb keeps one disk. Paths count from the sandbox's folder. */
interface DiskPlace {
  readonly title: string;
  /** The raw file that the disk begins as. */
  readonly first: string;
  readonly record: string;
  readonly schema: string;
  readonly layout?: string;
}

/** The layers, oldest first. */
export function rootDiskLayers(sandbox: SandboxInfo, layout: SandboxConfig["layout"]): Promise<LayerFile[]> {
  return layersAt(sandbox, {
    title: "disk",
    record: "root-disk.json",
    schema: "microsandbox.runtime-root-disk/1",
    ...(layout === "flat"
      ? { first: "rootfs.raw", layout: "flat-root" }
      : { first: PAYLOAD_FILE, layout: "managed-upper" }),
  });
}

export function volumeLayers(sandbox: SandboxInfo, { id, mount }: OwnedVolume): Promise<LayerFile[]> {
  return layersAt(sandbox, {
    title: `volume ${mount.guest}`,
    first: join("owned-volumes", id, "disk.raw"),
    record: join("owned-disks", id, "disk.json"),
    schema: "microsandbox.runtime-owned-disk/1",
  });
}

export function volumeDirectory({ folder }: SandboxInfo, { id }: OwnedVolume): string {
  return join(folder, "owned-volumes", id, "data");
}

async function layersAt(sandbox: SandboxInfo, place: DiskPlace): Promise<LayerFile[]> {
  try {
    const chain = await chainOf(sandbox, place);
    return chain.map((file) => ({ path: join(sandbox.folder, file), format: formatOf(file) }));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new UnsupportedError(
      `The ${place.title} of sandbox ${sandbox.name} cannot be captured: ${error.message}`,
      "Start and stop it with msb, or capture it with `msb snapshot create`.",
    );
  }
}

/**
 * A record only chooses among the regular files found by listing, and must agree with their headers, since a guest may
 * have written it. No path in either is opened.
 */
async function chainOf({ name, folder }: SandboxInfo, place: DiskPlace): Promise<string[]> {
  const isProtected = hasProtectedState(folder);
  const files = diskFiles(folder, dirname(place.first));
  if (files.length === 0) {
    throw new FileNotFoundError(
      `Sandbox ${name} has no ${place.title} in ${folder}`,
      "Start and stop it once, then try again.",
    );
  }
  const inPlace = files.every((file) => dirname(file) === dirname(place.first));
  const [hostRecord, guestRecord] = [join(folder, place.record), join(folder, RUNTIME_FOLDER, place.record)];
  const record = (isProtected ? [hostRecord] : [hostRecord, guestRecord]).find(statOf);
  const plain = inPlace && files.includes(place.first) && files.every((file) => formatOf(file) === "raw");
  if (plain && record !== hostRecord) {
    // With no layer above the first there is nothing for a guest to choose. But a later msb may keep layers elsewhere.
    if (record) checkSchema(leniently(record), place);
    return [place.first];
  }
  if (!record && !inPlace) throw new SyntaxError(`its layers have been moved, and ${place.record} is missing`);

  const recorded = record ? recordedChain(readRecord(record), place, name, files) : null;
  const neighbours = files.filter((file) => dirname(file) === dirname(recorded?.at(-1) ?? place.first));
  const backings = await backingsOf(folder, [...neighbours, ...(recorded ?? [])]);
  const chain = recorded ?? chainByHeaders(backings);
  const names = chain.map((file) => basename(file));
  const lacking = chain.find((file) => !files.includes(file));
  if (lacking) throw new SyntaxError(`${lacking} is missing`);
  const misplaced = chain.find((file, index) => backings.get(file) !== names[index - 1]);
  if (misplaced) throw new SyntaxError(`${misplaced} is not over the layer that its header names`);
  const newer = neighbours.find((file) => backings.get(file) === names.at(-1));
  if (newer) throw new SyntaxError(`${place.record} leaves out ${newer}`);
  return chain;
}

function hasProtectedState(folder: string): boolean {
  const state = validated(v.optional(Versioned), readRecord(join(folder, STATE_FILE)));
  if (!state) return false;
  if (state.schema !== STATE_SCHEMA) throw unknownSchema(STATE_FILE, state.schema);
  if (state.phase !== "ready")
    throw new SyntaxError(`${STATE_FILE} is in the phase ${JSON.stringify(state.phase)}, not "ready"`);
  return true;
}

/** Undefined for a file that is no record at all. */
function leniently(path: string): unknown {
  try {
    return readRecord(path);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

function checkSchema(record: unknown, place: DiskPlace): void {
  if (v.is(Versioned, record) && record.schema !== place.schema) throw unknownSchema(place.record, record.schema);
}

function unknownSchema(file: string, schema: string): SyntaxError {
  return new SyntaxError(`${file} has the schema ${JSON.stringify(schema)}, which msbsnap does not know`);
}

/** Those in a disk's own folder, and wherever layers are moved to. No link is followed. */
function diskFiles(folder: string, own: string): string[] {
  const moved = own === "." ? MOVED_FOLDER : MIGRATED_FOLDER;
  const holdsLayers = (path: string): boolean => path === own || path.startsWith(`${own}/`) || moved.test(path);
  const leadsToLayers = (path: string): boolean => path === dirname(own) || (path === RUNTIME_FOLDER && own === ".");
  const under = (relative: string): string[] =>
    entriesOf(join(folder, relative)).flatMap((entry) => {
      const path = join(relative, entry.name);
      if (entry.isFile()) return holdsLayers(relative) && /\.(ext4|raw|qcow2)$/.test(path) ? path : [];
      return entry.isDirectory() && (holdsLayers(path) || leadsToLayers(path)) ? under(path) : [];
    });
  return under(".");
}

function formatOf(file: string): LayerFile["format"] {
  return file.endsWith(".qcow2") ? "qcow2" : "raw";
}

/** The last part of the backing path in each file's header, for those that have one. */
function backingsOf(folder: string, files: readonly string[]): Promise<Map<string, string>> {
  return withSources(async (sources) => {
    const backings = new Map<string, string>();
    for (const file of new Set(files)) {
      const backing = formatOf(file) === "qcow2" && (await backingName(await sources.open(join(folder, file))));
      if (backing) backings.set(file, basename(backing));
    }
    return backings;
  }, "parts");
}

function recordedChain(record: unknown, place: DiskPlace, name: string, files: readonly string[]): string[] {
  checkSchema(validated(Versioned, record), place);
  const { layout, growth_target, layers } = validated(ChainRecord, record);
  if (layout !== place.layout) throw new SyntaxError(`${place.record} gives it the layout ${layout}`);
  if (growth_target) throw new SyntaxError("a resize is unfinished");
  return layers.map(({ path, format }) => {
    // By its ending, so that a home still works after a move.
    const found = files.find((file) => path === file || path.endsWith(`/${name}/${file}`));
    if (found && formatOf(found) === format) return found;
    throw new SyntaxError(`${place.record} names ${JSON.stringify(path)}, which is not one of its ${format} files`);
  });
}

/** A sandbox that has never been launched has no record. */
function chainByHeaders(backings: ReadonlyMap<string, string>): string[] {
  const covered = new Set(backings.values());
  const chain = [...backings.keys()].filter((file) => !covered.has(file));
  if (chain.length !== 1) throw new SyntaxError("it is not clear which layer is the newest");
  for (let below = backings.get(chain[0] as string); below && !chain.includes(below); below = backings.get(below))
    chain.unshift(below);
  return chain;
}
