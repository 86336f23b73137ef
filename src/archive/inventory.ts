// archive.json: the list of an archive's members with their hashes.
import * as v from "valibot";
import { sortedBy } from "../artifact/canonical.js";
import { type Descriptor, type Integrity, storedIntegrity } from "../artifact/descriptor.js";
import { parsing } from "../artifact/parse.js";
import { Blake3, IntegritySchema, Sha256, Size } from "../artifact/schemas.js";
import { UnsupportedError } from "../errors.js";
import { parseJson, validated } from "../json.js";
import { archiveOverLimit } from "./damage.js";
import { DELTA_REQUIREMENT, OLDER_DELTA_REQUIREMENT } from "./delta/header.js";
import { descriptorPath, INVENTORY_PATH, ownerOf } from "./layout.js";
import { TRANSPORT } from "./transport.js";

export const MAX_INVENTORY_BYTES: number = 4 << 20;
/** Each takes some 64 bytes once parsed. An inventory of msb 0.7 has one for each sparse run. */
const MAX_BRACKETS = 400_000;
const LAYERED_SCHEMA = "microsandbox.snapshot-archive/1";
const MEMBER_NAMES = "msb-snapshot-member-names";
const DEPENDENCIES = "msb-snapshot-dependencies-v1";
const UNDERSTOOD = [TRANSPORT, DELTA_REQUIREMENT, OLDER_DELTA_REQUIREMENT, DEPENDENCIES];

export interface Entry {
  readonly path: string;
  readonly owner: string | null;
  readonly kind: string;
  /** False for a layer that a delta of msb 0.7 leaves out. */
  readonly included: boolean;
  readonly storedSize: number;
  readonly size: number;
  readonly integrity: Integrity | null;
  readonly transport: string | null;
  /** Its sparse map, flat, for writing an inventory of 0.7. */
  readonly slots?: Float64Array;
}

export interface Inventory {
  /** A digest, or an id in msb 0.7. */
  readonly head: string;
  readonly snapshots: ReadonlyArray<{ readonly id: string; readonly descriptorAt: string; readonly digest: string }>;
  readonly entries: readonly Entry[];
  /** By the same ids. */
  readonly names: ReadonlyMap<string, string>;
}

export interface Packed {
  /** Ancestors first. */
  readonly snapshots: ReadonlyArray<{ readonly descriptor: Descriptor; readonly name: string | null }>;
  readonly withParents: boolean;
}

/** msb accepts only these exact bytes: compact, with keys and lists in this order. */
export function inventoryText(packed: Packed, entries: readonly Entry[]): string {
  const write = packed.snapshots.at(-1)?.descriptor.generation === "0.7" ? inventory07 : inventory06;
  const sorted = sortedBy(entries, (entry) => entry.path);
  return JSON.stringify(
    write(
      packed,
      sorted,
      sorted.some((entry) => entry.kind === "delta-header"),
    ),
  );
}

function inventory06({ snapshots, withParents }: Packed, entries: readonly Entry[], isDelta: boolean): object {
  return {
    schema: 1,
    artifact: "snapshot-archive",
    head: snapshots.at(-1)?.descriptor.digest,
    suggested_name: snapshots.at(-1)?.name,
    completeness: isDelta ? "dependent" : "boot-complete",
    with_parents: withParents,
    with_image: entries.some((entry) => entry.kind === "image-metadata"),
    snapshots: sortedBy(snapshots, ({ descriptor }) => descriptor.digest).map(({ descriptor }) => ({
      snapshot_id: descriptor.digest,
      descriptor: descriptorPath(descriptor),
    })),
    entries: entries.map((entry) => storedEntry(entry)),
    protection_requirements: [],
    // This format has no place for the names of ancestors. msb passes over the extension of 0.7.
    extensions: namesOf(snapshots.slice(0, -1)),
    requires: isDelta ? [TRANSPORT, DELTA_REQUIREMENT] : [TRANSPORT],
  };
}

function inventory07({ snapshots }: Packed, entries: readonly Entry[], isDelta: boolean): object {
  const { descriptor: head, name } = snapshots.at(-1) as Packed["snapshots"][number];
  const included = entries.filter((entry) => entry.included);
  const stored: unknown[] = JSON.parse(head.text).state.layers;
  const disks = head.layers.flatMap(({ file: path }, index) =>
    entries.some((entry) => entry.path === path && !entry.included)
      ? { identity: { kind: "file", layer: stored[index] }, path }
      : [],
  );
  return {
    schema: LAYERED_SCHEMA,
    head: head.id,
    suggested_name: name,
    completeness: isDelta || disks.length > 0 ? "dependent" : "boot-complete",
    members: sortedBy(snapshots, ({ descriptor }) => descriptor.id).map(({ descriptor }) => ({
      snapshot_id: descriptor.id,
      descriptor_path: descriptorPath(descriptor),
      descriptor_digest: descriptor.digest,
    })),
    // Only msb needs each sparse map repeated, and it reads no delta of ours.
    entries: entries.map((entry) =>
      storedEntry(entry, isDelta ? undefined : pairsOf(entry.slots ?? new Float64Array())),
    ),
    limits: {
      entry_count: included.length,
      encoded_bytes: included.reduce((sum, { storedSize }) => sum + storedSize, 0),
      apparent_bytes: included.reduce((sum, { size }) => sum + size, 0),
    },
    extensions: { ...(disks.length > 0 && { [DEPENDENCIES]: { disks, memory: [] } }), ...namesOf(snapshots) },
    requires: [TRANSPORT, ...(disks.length > 0 ? [DEPENDENCIES] : []), ...(isDelta ? [DELTA_REQUIREMENT] : [])],
  };
}

function storedEntry(entry: Entry, ranges?: number[][]): object {
  return {
    path: entry.path,
    owner_snapshot: entry.owner,
    kind: entry.kind,
    included: entry.included,
    encoded_size: entry.storedSize,
    apparent_size: entry.size,
    sparse_ranges: ranges,
    integrity: entry.kind.startsWith("owned-") ? null : storedIntegrity(entry.integrity),
    transport_integrity: entry.included ? { algorithm: TRANSPORT, digest: entry.transport } : undefined,
  };
}

function pairsOf(slots: Float64Array): number[][] {
  return Array.from({ length: slots.length / 2 }, (_, index) => [...slots.subarray(index * 2, index * 2 + 2)]);
}

function namesOf(snapshots: Packed["snapshots"]): object {
  const names = snapshots.flatMap(({ descriptor, name }) =>
    name === null ? [] : [[ownerOf(descriptor), name] as const],
  );
  return names.length > 0 ? { [MEMBER_NAMES]: Object.fromEntries(sortedBy(names, ([id]) => id)) } : {};
}

const common = {
  head: v.string(),
  suggested_name: v.nullable(v.string()),
  completeness: v.picklist(["boot-complete", "dependent"]),
  entries: v.array(
    v.strictObject({
      path: v.string(),
      owner_snapshot: v.nullable(v.string()),
      kind: v.string(),
      included: v.boolean(),
      encoded_size: Size,
      apparent_size: Size,
      sparse_ranges: v.optional(v.unknown()),
      integrity: IntegritySchema,
      transport_integrity: v.nullish(v.strictObject({ algorithm: v.literal(TRANSPORT), digest: Blake3 })),
    }),
  ),
  extensions: v.object({
    [MEMBER_NAMES]: v.optional(v.record(v.string(), v.string()), {}),
  }),
  requires: v.array(v.string()),
};

const InventorySchema = v.variant("schema", [
  v.strictObject({
    ...common,
    schema: v.literal(1),
    artifact: v.literal("snapshot-archive"),
    with_parents: v.boolean(),
    with_image: v.boolean(),
    snapshots: v.array(v.strictObject({ snapshot_id: Sha256, descriptor: v.string() })),
    protection_requirements: v.array(v.unknown()),
  }),
  v.strictObject({
    ...common,
    schema: v.literal(LAYERED_SCHEMA),
    members: v.array(
      v.strictObject({ snapshot_id: v.string(), descriptor_path: v.string(), descriptor_digest: Sha256 }),
    ),
    limits: v.unknown(),
  }),
]);

export function parseInventory(bytes: Buffer): Inventory {
  const brackets = bytes.reduce((count, byte) => count + Number(byte === 0x5b || byte === 0x7b), 0);
  if (brackets > MAX_BRACKETS) throw archiveOverLimit(`its inventory has more than ${MAX_BRACKETS} lists and objects`);
  return parsing(`The archive's ${INVENTORY_PATH}`, () => {
    const value = parseJson(bytes);
    checkUnderstood(value);
    const stored = validated(InventorySchema, value);
    const names = new Map(Object.entries(stored.extensions[MEMBER_NAMES]));
    if (stored.suggested_name !== null) names.set(stored.head, stored.suggested_name);
    // msb 0.7 lists a shared layer for each of its snapshots, and gives only one of those a transport hash.
    const hashed = new Set(stored.entries.flatMap((entry) => (entry.transport_integrity ? entry.path : [])));
    const once = stored.entries.filter((entry) => entry.transport_integrity || !hashed.has(entry.path));
    const entries = once.map((entry): Entry => {
      const { path, kind, included, integrity, transport_integrity: transport } = entry;
      if (included && !transport && stored.requires.includes(TRANSPORT))
        throw new SyntaxError(`${path} has no transport hash`);
      const sizes = { storedSize: entry.encoded_size, size: entry.apparent_size };
      return {
        path,
        kind,
        included,
        integrity,
        owner: entry.owner_snapshot,
        transport: transport?.digest ?? null,
        ...sizes,
      };
    });
    const snapshots =
      stored.schema === 1
        ? stored.snapshots.map(({ snapshot_id: id, descriptor }) => ({ id, descriptorAt: descriptor, digest: id }))
        : stored.members.map((member) => ({
            id: member.snapshot_id,
            descriptorAt: member.descriptor_path,
            digest: member.descriptor_digest,
          }));
    return { head: stored.head, snapshots, entries, names };
  });
}

/** Before the rest is validated, since an unknown requirement may have changed its shape. */
function checkUnderstood(value: unknown): void {
  const { schema } = validated(v.object({ schema: v.union([v.number(), v.string()]) }), value);
  const version = typeof schema === "number" ? schema : /^microsandbox\.snapshot-archive\/(\d{1,9})$/.exec(schema)?.[1];
  if (Number(version) > 1)
    throw new UnsupportedError(
      `The archive has the schema ${schema}, which is too new`,
      "Use the msb that wrote it, or a newer msbsnap.",
    );
  const demands = v.object({
    requires: v.array(v.string()),
    protection_requirements: v.optional(v.array(v.unknown()), []),
  });
  const { requires, protection_requirements: protections } = validated(demands, value);
  const unknown = [...requires.filter((key) => !UNDERSTOOD.includes(key)), ...protections];
  if (unknown.length === 0) return;
  throw new UnsupportedError(
    `The archive requires ${JSON.stringify(unknown).slice(1, -1).slice(0, 300)}`,
    "Load it with the program that wrote it.",
  );
}
