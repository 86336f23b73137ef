// Which files make up a sandbox's disk. msb 0.7 may keep its writes in qcow2 layers above upper.ext4.
import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { PAYLOAD_FILE } from "../artifact/file-names.js";
import { MAX_DESCRIPTOR_BYTES } from "../artifact/descriptor.js";
import { Format } from "../artifact/schemas.js";
import { entriesOf } from "../os/folder.js";
import type { LayerFile } from "../disk/layers.js";
import { backingName } from "../disk/qcow2.js";
import { withSources } from "../disk/source-file.js";
import { statOf } from "../os/stamp.js";
import { FileNotFoundError, UnsupportedError } from "../errors.js";
import { parseJson, validated } from "../json.js";
import type { SandboxInfo } from "./sandboxes.js";

const RECORD_FILE = "root-disk.json";
const RecordSchema = v.object({
  layout: v.string(),
  growth_target: v.optional(v.unknown()),
  layers: v.pipe(v.array(v.object({ path: v.string(), format: Format })), v.minLength(1), v.maxLength(256)),
});

/** Where msb moves the layers when it grows or compacts a disk. The files that it moved them from stay behind, stale. */
const MOVED_FOLDER = /^\.(grow|compact)-/;
const RUNTIME_FOLDER = "runtime";

/**
 * The layers, oldest first. A guest can write all of `runtime/`, msb's record of the layers included. So the record only
 * chooses among the regular files found by listing, and must agree with their headers. No path in either is opened.
 */
export async function rootDiskLayers({ name, folder }: SandboxInfo): Promise<LayerFile[]> {
  const files = diskFiles(folder);
  if (files.length === 0)
    throw new FileNotFoundError(`Sandbox ${name} has no disk in ${folder}`, "Start and stop it once, then try again.");
  try {
    const chain = await chainAmong(files, name, folder);
    return chain.map((file) => ({ path: join(folder, file), format: formatOf(file) }));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new UnsupportedError(
      `The disk layers of sandbox ${name} cannot be captured: ${error.message}`,
      "Start and stop it with msb, or capture it with `msb snapshot create`.",
    );
  }
}

async function chainAmong(files: readonly string[], name: string, folder: string): Promise<string[]> {
  const inPlace = files.every((file) => dirname(file) === ".");
  const records = [join(folder, RECORD_FILE), join(folder, RUNTIME_FOLDER, RECORD_FILE)];
  // With no layer above upper.ext4 there is nothing for a guest to choose.
  const plain = inPlace && files.includes(PAYLOAD_FILE) && files.every((file) => formatOf(file) === "raw");
  const record = records.slice(0, plain ? 1 : 2).find(statOf);
  if (!record && plain) return [PAYLOAD_FILE];
  if (!record && !inPlace) throw new SyntaxError(`they have been moved, and ${RECORD_FILE} is missing`);

  const recorded = record ? recordedChain(record, name, files) : null;
  const neighbours = files.filter((file) => dirname(file) === dirname(recorded?.at(-1) ?? "."));
  const backings = await backingsOf(folder, [...neighbours, ...(recorded ?? [])]);
  const chain = recorded ?? chainByHeaders(backings);
  const names = chain.map((file) => basename(file));
  const lacking = chain.find((file) => !files.includes(file));
  if (lacking) throw new SyntaxError(`${lacking} is missing`);
  const misplaced = chain.find((file, index) => backings.get(file) !== names[index - 1]);
  if (misplaced) throw new SyntaxError(`${misplaced} is not over the layer that its header names`);
  const newer = neighbours.find((file) => backings.get(file) === names.at(-1));
  if (newer) throw new SyntaxError(`${RECORD_FILE} leaves out ${newer}`);
  return chain;
}

/** Relative to the sandbox's folder. No link is followed. */
function diskFiles(folder: string): string[] {
  const under = (relative: string): string[] =>
    entriesOf(join(folder, relative)).flatMap((entry) => {
      const path = join(relative, entry.name);
      if (entry.isFile()) return relative !== RUNTIME_FOLDER && /\.(ext4|raw|qcow2)$/.test(path) ? path : [];
      const moved = [".", RUNTIME_FOLDER].includes(relative) && MOVED_FOLDER.test(entry.name);
      return entry.isDirectory() && (moved || path === RUNTIME_FOLDER) ? under(path) : [];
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

function recordedChain(path: string, name: string, files: readonly string[]): string[] {
  const stats = statOf(path);
  if (!stats?.isFile() || stats.size > MAX_DESCRIPTOR_BYTES)
    throw new SyntaxError(`${RECORD_FILE} is not a small regular file`);
  const record = validated(RecordSchema, parseJson(readFileSync(path)));
  if (record.layout !== "managed-upper") throw new SyntaxError(`its root disk has the layout ${record.layout}`);
  if (record.growth_target) throw new SyntaxError("a resize is unfinished");
  return record.layers.map(({ path: recorded, format }) => {
    // By its ending, so that a home still works after a move.
    const found = files.find((file) => recorded === file || recorded.endsWith(`/${name}/${file}`));
    if (found && formatOf(found) === format) return found;
    throw new SyntaxError(`${RECORD_FILE} names ${JSON.stringify(recorded)}, which is not one of its ${format} files`);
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
