// Turns the members of a whole archive into those of a delta against a base.
import { DELTA_VERSION, type DeltaHeader } from "../../../archive/delta/header.js";
import { blocksPathFor, copiesPathBeside, deltaIdOf } from "../../../archive/delta/paths.js";
import { BaseSearch } from "../../../archive/delta/search.js";
import { DELTA_HEADER_PATH } from "../../../archive/layout.js";
import { isFlat } from "../../../artifact/convert.js";
import { checkDigest, checkIntegrity } from "../../../artifact/integrity.js";
import { totalLength } from "../../../disk/extents.js";
import { flatDisk, type OpenSnapshot } from "../../../store/open.js";
import { outgoing } from "../../../store/outgoing.js";
import type { ArchivePlan } from "./gather.js";
import { type ArchiveMember, membersOf } from "./members.js";
import type { SaveOptions } from "./types.js";

/** Up to this much is compressed at a level that makes it a fifth smaller, in about a second of CPU time. */
const LITTLE_BYTES = 128 << 20;
const LEVEL_FOR_LITTLE = 9;
/** Each thread takes 25 MiB at that level. The table of a larger base than this leaves room for only one. */
const BLOCKS_BESIDE_TWO_THREADS = 1 << 20;

export async function asDelta(whole: ArchivePlan, opened: OpenSnapshot, options: SaveOptions): Promise<ArchivePlan> {
  const { search, ...names } = await searchIn(opened, options);
  const members: ArchiveMember[] = [];
  const roots: Record<string, string> = {};
  let bytes = 0;
  for (const member of membersOf(whole)) {
    if ("content" in member) {
      members.push(member);
      continue;
    }
    const { disk, expected, title } = member.file;
    const { root, copies, map } = await search.deltaOf(disk);
    if (expected) checkDigest(expected, root, title);
    const path = blocksPathFor(member.path);
    roots[deltaIdOf(path)] = root;
    bytes += totalLength(map);
    if (copies) members.push({ path: copiesPathBeside(path), kind: "delta-copies", owner: null, content: copies });
    // As in a whole archive, the inventory repeats only a layer's hash.
    const file = member.kind === "file-payload" ? member.file : { ...member.file, integrity: null };
    members.push({ ...member, path, kind: "file-delta", file, map });
  }
  for (const content of whole.imageFiles.values()) bytes += "pieces" in content ? totalLength(content.pieces) : 0;

  const header: DeltaHeader = { version: DELTA_VERSION, ...names, roots };
  const content = Buffer.from(JSON.stringify(header));
  members.unshift({ path: DELTA_HEADER_PATH, kind: "delta-header", owner: null, content });
  const forLittle = { level: LEVEL_FOR_LITTLE, mostThreads: search.blocks <= BLOCKS_BESIDE_TWO_THREADS ? 2 : 1 };
  return { ...whole, deltaMembers: members, bytes, compression: bytes <= LITTLE_BYTES ? forLittle : undefined };
}

/** The base is named as a save with these options would send it. A delta against a damaged one would not fit the receiver's. */
async function searchIn(
  opened: OpenSnapshot,
  options: SaveOptions,
): Promise<Pick<DeltaHeader, "base" | "base_origin"> & { search: BaseSearch }> {
  const { descriptor, origin, files } = await outgoing(opened, null, options);
  const layers = isFlat(descriptor) ? [] : files.slice(0, descriptor.layers.length);
  for (const { disk, expected, title } of layers) if (expected) await checkIntegrity(disk, expected, title, options);
  const flattened =
    layers.length > 0 ? [{ disk: await flatDisk(opened, options.signal), expected: null, title: "" }] : [];
  const parts = [...flattened, ...files.slice(layers.length)];
  const [search, roots] = await BaseSearch.in(
    parts.map(({ disk }) => disk),
    options,
  );
  for (const [index, { expected, title }] of parts.entries())
    if (expected) checkDigest(expected, roots[index] as string, title);
  return { search, base: descriptor.digest, base_origin: origin?.digest };
}
