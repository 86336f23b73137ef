// Which files make up a sandbox's disk. msb 0.7 may keep its writes in qcow2 layers above upper.ext4.
import { type Dirent, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import * as v from "valibot";
import { PAYLOAD_FILE } from "../artifact/file-names.js";
import { Format, MAX_DESCRIPTOR_BYTES } from "../artifact/manifest.js";
import type { LayerFile } from "../disk/layers.js";
import { backingName } from "../disk/qcow2.js";
import { withSources } from "../disk/source-file.js";
import { statOf } from "../disk/stamp.js";
import { FileNotFoundError, UnsupportedError } from "../errors.js";
import { parseJson, validated } from "../json.js";
import type { SandboxInfo } from "./sandboxes.js";

const RECORD_FILE = "root-disk.json";
const RecordSchema = v.object({
  layout: v.string(),
  growth_target: v.optional(v.unknown()),
  layers: v.pipe(v.array(v.object({ path: v.string(), format: Format })), v.minLength(1), v.maxLength(256)),
});

/** A disk file that the host wrote. */
interface Candidate extends LayerFile {
  readonly relative: string;
  /** The last part of the backing path in its qcow2 header. */
  readonly backing: string | null;
}

/**
 * The layers, oldest first. A guest can write msb's record of them, so it only ever chooses among files found by listing
 * the sandbox's folder, and must agree with their headers, which the guest cannot reach.
 */
export async function rootDiskLayers(sandbox: SandboxInfo): Promise<LayerFile[]> {
  const candidates = await findCandidates(sandbox.folder);
  if (candidates.length === 0) {
    throw new FileNotFoundError(
      `Sandbox ${sandbox.name} has no disk in ${sandbox.folder}`,
      "Start and stop it once, then try again.",
    );
  }
  try {
    const trusted = join(sandbox.folder, RECORD_FILE);
    if (statOf(trusted)) return recordedChain(trusted, sandbox, candidates);
    // With nothing but upper.ext4 there is nothing to choose.
    if (candidates.length === 1 && candidates[0]?.relative === PAYLOAD_FILE) return candidates;
    const untrusted = join(sandbox.folder, "runtime", RECORD_FILE);
    return checkAgainstHeaders(
      statOf(untrusted) ? recordedChain(untrusted, sandbox, candidates) : chainByHeaders(candidates),
      candidates,
    );
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new UnsupportedError(
      `The disk layers of sandbox ${sandbox.name} cannot be captured: ${error.message}`,
      "Start and stop it with msb, or capture it with `msb snapshot create`.",
    );
  }
}

function findCandidates(folder: string): Promise<Candidate[]> {
  const entriesOf = (path: string): Dirent[] => (statOf(path) ? readdirSync(path, { withFileTypes: true }) : []);
  const files = entriesOf(folder).flatMap((entry) => {
    if (!entry.isDirectory() || !/^\.(grow|compact)-/.test(entry.name)) return entry.isFile() ? [entry.name] : [];
    return entriesOf(join(folder, entry.name)).flatMap((inner) =>
      inner.isFile() ? [`${entry.name}/${inner.name}`] : [],
    );
  });
  return withSources(async (sources) => {
    const candidates: Candidate[] = [];
    for (const relative of files.filter((file) => /\.(ext4|raw|qcow2)$/.test(file))) {
      const path = join(folder, relative);
      const format = relative.endsWith(".qcow2") ? "qcow2" : "raw";
      const backing = format === "qcow2" ? await backingName(await sources.open(path)) : null;
      candidates.push({ path, relative, format, backing: backing && basename(backing) });
    }
    return candidates;
  });
}

function recordedChain(path: string, sandbox: SandboxInfo, candidates: readonly Candidate[]): Candidate[] {
  const stats = statOf(path);
  if (!stats?.isFile() || stats.size > MAX_DESCRIPTOR_BYTES)
    throw new SyntaxError(`${RECORD_FILE} is not a small regular file`);
  const record = validated(RecordSchema, parseJson(readFileSync(path)));
  if (record.layout !== "managed-upper") throw new SyntaxError(`its root disk has the layout ${record.layout}`);
  if (record.growth_target) throw new SyntaxError("a resize is unfinished");
  return record.layers.map(({ path: recorded, format }) => {
    // By its ending, so that a home still works after a move.
    const found = candidates.find(
      ({ relative }) => recorded === relative || recorded.endsWith(`/${sandbox.name}/${relative}`),
    );
    if (found?.format === format) return found;
    throw new SyntaxError(`${RECORD_FILE} names ${JSON.stringify(recorded)}, which is not one of its ${format} files`);
  });
}

/** A sandbox that has never been launched has no record. */
function chainByHeaders(candidates: readonly Candidate[]): Candidate[] {
  const named = (name: string | null): Candidate | undefined => candidates.find(({ relative }) => relative === name);
  const chain = candidates.filter(
    (file) => file.backing && !candidates.some((other) => other.backing === file.relative),
  );
  if (chain.length !== 1) throw new SyntaxError("it is not clear which layer is the newest");
  for (let below = named(chain[0]?.backing ?? null); below && !chain.includes(below); below = named(below.backing))
    chain.unshift(below);
  return chain;
}

function checkAgainstHeaders(chain: Candidate[], candidates: readonly Candidate[]): Candidate[] {
  const names = chain.map(({ relative }) => basename(relative));
  const misplaced = chain.find((layer, index) => layer.backing !== (names[index - 1] ?? null));
  if (misplaced) throw new SyntaxError(`${misplaced.relative} is not over the layer that its header names`);
  const newer = candidates.find((file) => !chain.includes(file) && file.backing === names.at(-1));
  if (newer) throw new SyntaxError(`${RECORD_FILE} leaves out ${newer.relative}`);
  return chain;
}
