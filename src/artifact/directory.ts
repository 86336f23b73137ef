import { readFileSync, type Stats, statSync } from "node:fs";
import { basename, join } from "node:path";
import { explained, hasCode, MsbsnapError, SnapshotIntegrityError, StorageError, UnsupportedError } from "../errors.js";
import { entriesOf } from "../os/folder.js";
import { stampOf, statOf } from "../os/stamp.js";
import type { Descriptor, LargeFile, Layer } from "./descriptor.js";
import { hexOf, shortDigest } from "./digest.js";
import { type Facts, NO_FACTS, parseFacts, parseOrigin } from "./facts.js";
import {
  DESCRIPTOR_FILE,
  FACTS_FILE,
  GROUP_FILE,
  isFinderFile,
  LAYER_FILE,
  LAYERS_FOLDER,
  LEGACY_DESCRIPTOR_FILE,
  MEMBER_NAME_FILE,
  ORIGIN_FILE,
  PAYLOAD_FILE,
  SMALL_FILES,
  VOLUME_FILE,
  VOLUMES_FOLDER,
} from "./file-names.js";
import { FORMATS, withSideFiles } from "./formats/formats.js";
import { groupOf, type Membership, parseGroupHead, parseMemberName } from "./group.js";
import { checkSmall, parseDescriptor, parsing, RESTORE_HINT } from "./parse.js";

/** Begins every stamp. It rises when a stored snapshot changes shape, so that no saved one of the old shape counts. */
const SHAPE_VERSION = "4;";

/** Whether a snapshot can be used. Only `damaged` says anything against its data. */
export type Condition = "ready" | "damaged" | "unreadable" | "too_new";

export function conditionOf(fault: unknown): Condition {
  if (!fault) return "ready";
  if (fault instanceof UnsupportedError) return "too_new";
  return fault instanceof StorageError ? "unreadable" : "damaged";
}

/** What is known of an artifact directory without reading its disk. The index keeps no descriptor's text. */
export interface StoredSnapshot<Read = Omit<Descriptor, "text"> | null> {
  readonly path: string;
  /** Null when the folder is named for its digest. `group:member` in a group of msb 0.7, unless the group is its own. */
  readonly name: string | null;
  readonly group: Membership | null;
  /** Null when the descriptor cannot be read. */
  readonly descriptor: Read;
  readonly facts: Facts;
  readonly allocatedBytes: number;
  /** The space of each file that has other hard links, by device and inode. */
  readonly linked: Readonly<Record<string, number>>;
  /** Why it cannot be used. */
  readonly fault?: MsbsnapError;
  /** The files that this was read from, and their state then. While the stamp holds, so does all this. */
  readonly files: readonly string[];
  readonly stamp: string;
}

export type SoundSnapshot = StoredSnapshot<Descriptor>;

/** Null if `path` has no descriptor. Reads only metadata, and changes nothing. */
export function readArtifact(path: string): StoredSnapshot<Descriptor | null> | null {
  for (let attempt = 1; ; attempt++) {
    const artifact = new DirectoryReading(path).read();
    // A folder that was replaced or removed midway only looks damaged.
    if (!artifact?.fault || attempt === 3 || isCurrent(artifact)) return artifact;
  }
}

export function isCurrent({ path, files, stamp }: StoredSnapshot): boolean {
  try {
    return files.reduce((now, file) => now + stampOf(statOf(`${path}/${file}`)), SHAPE_VERSION) === stamp;
  } catch {
    return false;
  }
}

/** Its name without its group. */
export function ownNameOf({ name, group }: StoredSnapshot): string | null {
  return group ? group.member : name;
}

/** How messages name a snapshot. */
export function titleOf({ name, descriptor, path }: Pick<StoredSnapshot, "name" | "descriptor" | "path">): string {
  return name ?? (descriptor ? shortDigest(descriptor.digest) : path);
}

/** The entries of an artifact directory that are no part of the snapshot. */
export function foreignFiles({ path, descriptor }: StoredSnapshot): string[] {
  const own = new Set([...SMALL_FILES, PAYLOAD_FILE, ...(descriptor?.layers.map((layer) => layer.file) ?? [])]);
  // Names that a user might pick too count only in the generation that writes them.
  for (const [generation, { plainNames }] of Object.entries(FORMATS))
    if (descriptor && descriptor.generation !== generation) for (const name of plainNames) own.delete(name);
  return entriesOf(path).flatMap((entry) => {
    if (!entry.isDirectory()) return own.has(entry.name) || isFinderFile(entry.name) ? [] : entry.name;
    if (entry.name === VOLUMES_FOLDER) return filesUnder(path, entry.name).filter((file) => !VOLUME_FILE.test(file));
    if (entry.name !== LAYERS_FOLDER) return `${entry.name}/`;
    return entriesOf(join(path, entry.name)).flatMap(({ name }) =>
      LAYER_FILE.test(name) ? [] : `${entry.name}/${name}`,
    );
  });
}

function filesUnder(path: string, folder: string): string[] {
  return entriesOf(join(path, folder)).flatMap((entry) => {
    if (entry.isDirectory()) return filesUnder(path, `${folder}/${entry.name}`);
    return isFinderFile(entry.name) ? [] : `${folder}/${entry.name}`;
  });
}

/** A plain name always leads back to the snapshot, so a member has one only as the head of a group that is named after it. */
function nameOf(path: string, group: Membership | null, descriptor: Descriptor | null): string | null {
  const hex = descriptor && hexOf(descriptor.digest);
  if (!group) return basename(path) === hex ? null : basename(path);
  if (group.isHead && (group.member ?? hex) === group.name) return group.member;
  return `${group.name}:${group.member ?? basename(path)}`;
}

class DirectoryReading {
  readonly #files: string[] = [];
  #stamp = SHAPE_VERSION;
  #allocatedBytes = 0;
  readonly #linked: Record<string, number> = {};

  constructor(private readonly path: string) {}

  read(): StoredSnapshot<Descriptor | null> | null {
    let group: Membership | null = null;
    let descriptor: Descriptor | null = null;
    let facts = NO_FACTS;
    let fault: MsbsnapError | undefined;
    try {
      try {
        descriptor = this.#small(DESCRIPTOR_FILE, parseDescriptor) ?? this.#legacy();
        if (!descriptor) return null;
      } catch (error) {
        // A pin holds for a damaged snapshot too.
        group = this.#membership();
        facts = this.#facts(null);
        throw error;
      }
      group = this.#membership();
      facts = this.#facts(descriptor.digest);
      descriptor = withSideFiles(descriptor, (file, parse) => this.#small(file, parse));
      descriptor = { ...descriptor, layers: descriptor.layers.map((layer, _, all) => this.#locate(layer, all.length)) };
      for (const file of descriptor.volumeFiles) this.#checkLarge(file);
    } catch (error) {
      const known = explained(error);
      // What this process has run out of says nothing of the snapshot.
      if (!(known instanceof MsbsnapError) || hasCode(error, "EMFILE", "ENFILE", "ENOMEM")) throw error;
      fault = known;
    }
    return {
      path: this.path,
      name: nameOf(this.path, group, descriptor),
      group,
      linked: this.#linked,
      descriptor,
      facts,
      fault,
      allocatedBytes: this.#allocatedBytes,
      files: this.#files,
      stamp: this.#stamp,
    };
  }

  /** Many programs write a `manifest.json`. Only a disk beside it makes a broken one a damaged snapshot. */
  #legacy(): Descriptor | null {
    try {
      return this.#small(LEGACY_DESCRIPTOR_FILE, parseDescriptor);
    } catch (error) {
      if (hasCode(error, "EMFILE", "ENFILE") || statOf(join(this.path, PAYLOAD_FILE))) throw error;
      return null;
    }
  }

  #membership(): Membership | null {
    const folder = groupOf(this.path);
    if (!folder) return null;
    const member = this.#small(MEMBER_NAME_FILE, parseMemberName);
    const allocatedBytes = this.#allocatedBytes;
    let head: string | null = null;
    try {
      head = this.#small(`../${GROUP_FILE}`, parseGroupHead);
    } catch (error) {
      // That says nothing against a member.
      if (!(error instanceof SnapshotIntegrityError)) throw error;
    }
    this.#allocatedBytes = allocatedBytes;
    return { name: basename(folder), member, isHead: head === basename(this.path) };
  }

  #facts(digest: string | null): Facts {
    const allocatedBytes = this.#allocatedBytes;
    const kept = this.#small(FACTS_FILE, parseFacts);
    this.#allocatedBytes = allocatedBytes;
    // Hashes that were kept beside another descriptor may be those of another disk.
    if (kept) return kept.digest === digest ? kept.facts : { ...kept.facts, origin: null, roots: {} };
    // Nothing writes an origin file any more, so its absence is not watched.
    if (!statOf(`${this.path}/${ORIGIN_FILE}`)) return NO_FACTS;
    return { ...NO_FACTS, origin: this.#small(ORIGIN_FILE, parseOrigin) };
  }

  #locate(layer: Layer, layerCount: number): Layer {
    // msb 0.7 leaves the disk of a snapshot that it converted where it was.
    const kept =
      layer.id !== null &&
      layerCount === 1 &&
      !statOf(join(this.path, layer.file)) &&
      statOf(join(this.path, PAYLOAD_FILE));
    const located = { ...layer, file: kept ? PAYLOAD_FILE : layer.file };
    this.#checkLarge(located);
    return located;
  }

  #checkLarge({ file, fileSize }: LargeFile): void {
    const stats = this.#watch(file);
    const damaged = (problem: string): Error =>
      new SnapshotIntegrityError(`${this.path}/${file} ${problem}`, RESTORE_HINT);
    if (!stats?.isFile()) throw damaged(stats ? "is not a regular file" : "is missing");
    if (stats.size !== (fileSize ?? stats.size)) throw damaged(`has ${stats.size} bytes, not the recorded ${fileSize}`);
    if (stats.nlink > 1) this.#linked[`${stats.dev}:${stats.ino}`] = stats.blocks * 512;
  }

  #small<Value>(file: string, parse: (bytes: Buffer, where: string) => Value): Value | null {
    const where = `${this.path}/${file}`;
    let stats = this.#watch(file);
    if (!stats) return null;
    try {
      if (stats.isSymbolicLink()) stats = statSync(where);
      if (!stats.isFile()) throw new SnapshotIntegrityError(`${where} is not a regular file`, RESTORE_HINT);
      checkSmall(stats.size, where);
      return parsing(where, () => parse(readFileSync(where), where));
    } catch (error) {
      if (hasCode(error, "ENOENT")) return null;
      throw error;
    }
  }

  #watch(file: string): Stats | undefined {
    const stats = statOf(`${this.path}/${file}`);
    this.#files.push(file);
    this.#stamp += stampOf(stats);
    this.#allocatedBytes += (stats?.blocks ?? 0) * 512;
    return stats;
  }
}
