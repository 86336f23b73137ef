// Decides which snapshots an archive holds, and whether every member is what its inventory and descriptors say.
import { basename, dirname, join } from "node:path/posix";
import { isDeepStrictEqual } from "node:util";
import { type Descriptor, filesOf, type LargeFile } from "../artifact/descriptor.js";
import { hexOf } from "../artifact/digest.js";
import { DESCRIPTOR_FILE, MEMBER_NAME_FILE } from "../artifact/file-names.js";
import { withSideFiles } from "../artifact/formats/formats.js";
import { parseMemberName } from "../artifact/group.js";
import { parsing } from "../artifact/parse.js";
import { damagedArchive, refusedMember, truncatedArchive } from "./damage.js";
import { deltaPath } from "./delta/paths.js";
import { type Entry, type Inventory, parseInventory } from "./inventory.js";
import { convertedPath, imageFileOf, INVENTORY_PATH, isSnapshotFile, pathsBeside, payloadPath } from "./layout.js";
import { checkSize, type Received, type ReceivedArchive } from "./receive.js";

export interface ArchivedFile {
  readonly file: LargeFile;
  /** Null for a layer that a delta of msb 0.7 leaves out. */
  readonly member: Received | null;
  /** `repacked`: the member is stored differently than when it was hashed, so that hash says nothing. */
  readonly transport: "matches" | "repacked" | "unrecorded";
}

export interface ArchivedSnapshot {
  readonly descriptor: Descriptor;
  readonly name: string | null;
  /** In the order of `filesOf`. */
  readonly files: readonly ArchivedFile[];
}

export interface Contents {
  /** Ancestors first, and the head last. */
  readonly snapshots: readonly ArchivedSnapshot[];
  /** By path in the image cache. */
  readonly imageFiles: ReadonlyMap<string, Received>;
  readonly hasInventory: boolean;
}

export function contentsOf(received: ReceivedArchive): Contents {
  const { members } = received;
  const listing = members.get(INVENTORY_PATH)?.bytes;
  const inventory = listing && parseInventory(listing);
  const snapshots = inventory ? listedSnapshots(received, inventory) : folderSnapshots(received);
  const files = snapshots.flatMap((snapshot) => snapshot.files);
  for (const { file, member } of files) if (member) checkSize(member, file);
  const used = new Set(files.map(({ member }) => member));
  for (const member of members.values()) {
    if (isSnapshotFile(member.kind) && !used.has(member))
      throw refusedMember(member.path, "belongs to no snapshot in it");
  }
  const imageFiles = [...members.values()].flatMap((member) =>
    member.kind.startsWith("image-") ? [[imageFileOf(member.path) as string, member] as const] : [],
  );
  return {
    snapshots: inOrderOfDescent(snapshots, inventory?.head),
    imageFiles: new Map(imageFiles),
    hasInventory: Boolean(inventory),
  };
}

function listedSnapshots(received: ReceivedArchive, inventory: Inventory): ArchivedSnapshot[] {
  const { members, descriptors, delta } = received;
  const entries = new Map(inventory.entries.map((entry) => [entry.path, entry]));
  if (entries.size < inventory.entries.length) throw damagedArchive("its inventory lists a member twice");
  for (const { path } of members.values()) {
    if (path !== INVENTORY_PATH && !entries.get(path)?.included) throw refusedMember(path, "is not in its inventory");
  }
  const owners = new Set(inventory.snapshots.map((snapshot) => snapshot.id));
  const transports = new Map(
    inventory.entries.map((entry) => [entry.path, checkEntry(entry, members.get(entry.path), owners)]),
  );
  if (descriptors.size !== owners.size || owners.size !== inventory.snapshots.length)
    throw damagedArchive("its inventory does not list its snapshots");

  return inventory.snapshots.map(({ id, descriptorAt, digest }) => {
    const descriptor = descriptors.get(descriptorAt);
    // msb 0.7 packs an older descriptor as it is, under the digest of its conversion.
    const named = descriptor?.generation === "0.7" ? descriptor.digest === digest : true;
    if (!descriptor || !named || ![descriptor.id, descriptor.digest].includes(id))
      throw damagedArchive(`${descriptorAt} is not the snapshot that its inventory names`);
    const files = filesOf(descriptor).map((file, index): ArchivedFile => {
      const paths = delta
        ? [deltaPath(delta, descriptor, file)]
        : [payloadPath(descriptor, file), convertedPath(descriptor)];
      const entry = paths.map((path) => entries.get(path)).find(Boolean);
      if (!entry) throw damagedArchive(`it has no disk for ${id}`);
      const { path } = entry;
      if (index < descriptor.layers.length && !isDeepStrictEqual(entry.integrity, file.integrity))
        throw damagedArchive(`its inventory and descriptor disagree on the hash of ${path}`);
      return { file, member: members.get(path) ?? null, transport: transports.get(path) ?? "unrecorded" };
    });
    return {
      descriptor: withLabels(received, descriptorAt, descriptor),
      name: inventory.names.get(id) ?? null,
      files,
    };
  });
}

function checkEntry(
  entry: Entry,
  member: Received | undefined,
  owners: ReadonlySet<string>,
): ArchivedFile["transport"] {
  const { path, owner, integrity } = entry;
  if (!entry.included && path.startsWith("layers/")) return "unrecorded";
  if (!member) throw damagedArchive(`its inventory lists ${path}, which it lacks`);
  const owned = member.kind.startsWith("snapshot-") || isSnapshotFile(member.kind);
  if (entry.kind !== member.kind || entry.size !== member.size || (owned ? !owners.has(owner ?? "") : owner !== null)) {
    throw damagedArchive(`${path} is not as its inventory describes it`);
  }
  // The caller checks a disk against its descriptor, and a descriptor by its digest: msb packs a reformatted one as it is.
  const matches =
    isSnapshotFile(member.kind) || member.kind === "snapshot-descriptor" || member.sha === integrity?.digest;
  const repacked = entry.storedSize !== member.storedSize;
  if (!matches || (entry.transport !== null && (entry.transport === member.transport) === repacked)) {
    throw damagedArchive(`${path} does not have the hash in its inventory`);
  }
  if (entry.transport === null) return "unrecorded";
  return repacked ? "repacked" : "matches";
}

/** A legacy archive, or snapshot folders that were tarred by hand. */
function folderSnapshots(received: ReceivedArchive): ArchivedSnapshot[] {
  const { members, descriptors, delta } = received;
  const cutShort = truncatedArchive(`it has no ${INVENTORY_PATH}`);
  if (delta) throw cutShort;
  if (descriptors.size === 0)
    throw damagedArchive(
      "it holds no snapshot.json",
      "Name an archive that save wrote, or a tar of a snapshot's folder.",
    );

  return [...descriptors].flatMap(([descriptorAt, descriptor]) => {
    const folder = basename(dirname(descriptorAt));
    // A folder that was converted in place may still have its old descriptor.
    if (basename(descriptorAt) !== DESCRIPTOR_FILE && descriptors.has(join(dirname(descriptorAt), DESCRIPTOR_FILE)))
      return [];
    const files = filesOf(descriptor).map((file): ArchivedFile => {
      const member = pathsBeside(descriptorAt, descriptor, file)
        .map((path) => members.get(path))
        .find(Boolean);
      if (member) return { file, member, transport: "unrecorded" };
      throw /^snapshots\/([0-9a-f]{64}|snap_\w+)\//.test(descriptorAt)
        ? cutShort
        : damagedArchive(`it has ${descriptorAt} without ${file.file}`);
    });
    const namedForDigest = /^sha256-[0-9a-f]{16}$/.test(folder) && descriptor.generation === "legacy";
    if (namedForDigest && !hexOf(descriptor.digest).startsWith(folder.slice("sha256-".length))) {
      throw damagedArchive(`${descriptorAt} does not have the digest in its path`);
    }
    const unnamed = namedForDigest || [".", descriptor.id].includes(folder);
    const name = beside(received, descriptorAt, MEMBER_NAME_FILE, parseMemberName) ?? (unnamed ? null : folder);
    // An origin file is passed over: nothing proves it, and it could claim another snapshot's digest.
    return { descriptor: withLabels(received, descriptorAt, descriptor), name, files };
  });
}

function withLabels(received: ReceivedArchive, descriptorAt: string, descriptor: Descriptor): Descriptor {
  return withSideFiles(descriptor, (file, parse) => beside(received, descriptorAt, file, parse));
}

function beside<Value>(
  { members }: ReceivedArchive,
  descriptorAt: string,
  file: string,
  parse: (bytes: Buffer) => Value,
): Value | null {
  const { bytes, path } = members.get(join(dirname(descriptorAt), file)) ?? {};
  return bytes ? parsing(`The archive's ${path}`, () => parse(bytes)) : null;
}

/** Without an inventory, the head is the one snapshot that is no other's parent. */
function inOrderOfDescent(snapshots: readonly ArchivedSnapshot[], headId: string | undefined): ArchivedSnapshot[] {
  const byIdentity = new Map<string | null | undefined, ArchivedSnapshot>();
  for (const snapshot of snapshots)
    byIdentity.set(snapshot.descriptor.digest, snapshot).set(snapshot.descriptor.id, snapshot);
  const parents = new Set(snapshots.map(({ descriptor }) => byIdentity.get(descriptor.parent)));
  const tips = snapshots.filter((snapshot) => !parents.has(snapshot));
  const chain = new Set<ArchivedSnapshot>();
  for (
    let next = headId ? byIdentity.get(headId) : tips[0];
    next && !chain.has(next);
    next = byIdentity.get(next.descriptor.parent)
  )
    chain.add(next);
  if (chain.size > 0 && chain.size === snapshots.length) return [...chain].toReversed();
  throw damagedArchive(
    "its snapshots are not one snapshot and its ancestors",
    "Pack each snapshot in an archive of its own.",
  );
}
