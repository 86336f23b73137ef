// Says what is wrong with a snapshot's image. Nothing here writes.
import type { Descriptor } from "../artifact/descriptor.js";
import { hasCode, ImageNotFoundError, type MsbsnapError, SnapshotIntegrityError, StorageError } from "../errors.js";
import type { Home } from "../msb/home.js";
import { type Image, knownImages, pinned } from "./cache.js";
import { isRestorable, sparedImages } from "./keep.js";
import { hasRightVmdk } from "./vmdk.js";
import type { OperationOptions } from "../progress.js";
import { type CachedImage, cachedFilesOf, CHANGED, hashOf, malformedAmong } from "./cached-file.js";

export type ImageId = Descriptor["image"];

export interface ImageFault {
  /** `misplaced`: its files are sound, but its VMDK does not lead to them. */
  readonly kind: "missing" | "damaged" | "unreadable" | "misplaced";
  /** A sentence without its full stop. */
  readonly problem: string;
  /** The next step, as a sentence. */
  readonly hint: string;
}

/** Lines for the lists of a check's report. */
export interface ImageReport {
  readonly checked: readonly string[];
  readonly notChecked: readonly string[];
  readonly missing: readonly string[];
}

/** The cache at one moment. However many snapshots share a file, it is hashed once. */
export class ImageHealth {
  readonly #images: ReadonlyMap<string, Image>;
  readonly #hashes = new Map<string, string>();

  constructor(private readonly home: Home) {
    this.#images = knownImages(home);
  }

  /** Null unless all its files are there. */
  find({ manifestDigest }: ImageId): CachedImage | null {
    const image = this.#images.get(manifestDigest);
    const files = image && cachedFilesOf(this.home, image);
    return image && files ? { image, files } : null;
  }

  /** What shows without hashing anything. */
  quickFault(id: ImageId): ImageFault | null {
    try {
      return this.#visibleFault(id);
    } catch (error) {
      if (!hasCode(error, "EACCES", "EPERM")) throw error;
      const problem = `The ${titleOf(id)} cannot be read: ${(error as Error).message}`;
      return { kind: "unreadable", problem, hint: "Check the owner and permissions of that path." };
    }
  }

  #visibleFault(id: ImageId): ImageFault | null {
    const found = this.find(id);
    if (!found) return missingImage(this.home, id);
    const malformed = malformedAmong(found.image, found.files);
    if (malformed) return damagedImage(id, malformed);
    if (hasRightVmdk(this.home, found.image)) return null;
    return {
      kind: "misplaced",
      problem: `The ${titleOf(id)} cannot boot: its VMDK does not name its files in ${this.home.cache}`,
      hint: "Run `msbsnap reindex` to rewrite it.",
    };
  }

  /** Also reads each file whose hash is remembered. */
  async fault(id: ImageId, options: OperationOptions): Promise<ImageFault | null> {
    const quick = this.quickFault(id);
    if (!hasSoundFiles(quick)) return quick;
    for (const file of this.find(id)?.files ?? []) {
      if (file.remembered === null) continue;
      if (!this.#hashes.has(file.path)) this.#hashes.set(file.path, await hashOf(file, options));
      if (this.#hashes.get(file.path) !== file.remembered) return damagedImage(id, `${file.path} ${CHANGED}`);
    }
    return quick;
  }

  async report(id: ImageId, options: OperationOptions): Promise<ImageReport> {
    const [fault, title] = [await this.fault(id, options), titleOf(id)];
    if (fault) {
      const line = fault.kind === "missing" ? title : `a usable base image. ${fault.problem}. ${fault.hint}`;
      return { checked: [], notChecked: [], missing: [line] };
    }
    if (this.find(id)?.files.every((file) => file.remembered !== null)) {
      const checked = [`the layers of the ${title}, against the hashes that they had when first read`];
      return { checked, notChecked: [], missing: [] };
    }
    return {
      checked: [`the form and length of the files of the ${title}`],
      notChecked: [`the layers of the ${title}: msb records no hash of them. To record one, run \`msbsnap reindex\``],
      missing: [],
    };
  }
}

export function hasSoundFiles(fault: ImageFault | null): boolean {
  return fault === null || fault.kind === "misplaced";
}

export function errorOf({ kind, problem, hint }: ImageFault): MsbsnapError {
  if (kind === "missing") return new ImageNotFoundError(problem, hint);
  return kind === "unreadable" ? new StorageError(problem, hint) : new SnapshotIntegrityError(problem, hint);
}

export function missingImage(home: Home, id: ImageId): ImageFault {
  const spared = sparedImages(home).find((image) => image.manifestDigest === id.manifestDigest);
  return {
    kind: "missing",
    problem: `The ${titleOf(id)} is missing from ${home.cache}`,
    hint:
      spared && isRestorable(home, spared)
        ? "Run `msbsnap reindex` to put it back."
        : `Get it with \`msb pull ${pinned(id.ref, id.manifestDigest)}\` or \`msb load\`.`,
  };
}

export function damagedImage(id: ImageId, reason: string): ImageFault {
  return {
    kind: "damaged",
    problem: `The ${titleOf(id)} is damaged: ${reason}`,
    hint: `Load or pull a snapshot that comes with it, or get it again with \`msb pull --force ${pinned(id.ref, id.manifestDigest)}\`.`,
  };
}

function titleOf({ ref, manifestDigest }: ImageId): string {
  return `base image ${ref} (${manifestDigest})`;
}
