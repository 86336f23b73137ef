// An image on its way into the cache. A sound file replaces a damaged one, and nothing replaces a sound one.
import { realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { publish } from "../os/durable.js";
import { replaceFile, Staging } from "../os/staging.js";
import { SnapshotAlreadyExistsError, SnapshotIntegrityError, SourceChangedError } from "../errors.js";
import type { Home } from "../msb/home.js";
import { type Image, imageByReference, knownImages, metadataFile, pinned } from "./cache.js";
import { mendVmdk } from "./vmdk.js";
import type { OperationOptions } from "../progress.js";
import { type CachedFile, cachedFile, hashOf } from "./cached-file.js";
import { erofsFault, formFault, type Outline, outlineOf } from "./erofs-form.js";
import { rememberHash } from "./hashes.js";

export type NamedImage = Image & { readonly ref: string };

/** What passed under one of the image's names: its SHA-256, and where it was written if it was. */
interface Arrived {
  readonly sha: string | null;
  readonly file: string | null;
}

/** What the cache had under one name when the archive came to it. */
interface Place {
  /** With links followed. */
  readonly path: string;
  readonly cached: CachedFile | null;
  /** Of a cached file in which no fault was found. */
  readonly soundHash: string | null;
}

const REMOVE_HINT = "Remove the image that uses it with `msb image rm`, or load an archive without the image.";

export class ImageIntake {
  readonly #places = new Map<string, Place>();
  readonly #stagings = new Map<string, Staging>();

  /** With `verify: false`, a damaged image is left out in place of failing the load. */
  constructor(
    private readonly home: Home,
    private readonly options: OperationOptions & { readonly verify?: boolean },
  ) {}

  /** Where to write what arrives for the cache's `file`. Null if it is not needed. */
  async destination(file: string): Promise<string | null> {
    if (file.endsWith(".vmdk")) return null;
    const place = await this.#examine(file);
    this.#places.set(file, place);
    if (place.soundHash) return null;
    // Each folder of the cache may be on a filesystem of its own.
    const folder = dirname(place.path);
    const staging = this.#stagings.get(folder) ?? (await Staging.in(folder));
    this.#stagings.set(folder, staging);
    return staging.newPath();
  }

  /** Compares the image with the cache. Gives the step that installs it, under the store's lock, and says what it did. */
  plan(image: NamedImage, arrived: ReadonlyMap<string, Arrived>): () => Promise<string> {
    const title = `image ${image.ref} (${image.manifestDigest})`;
    const files = [...new Set(image.objects)].map((file) => {
      const { sha, file: staged } = arrived.get(file) as Arrived;
      return { file, sha: sha as string, staged: staged as string, ...(this.#places.get(file) as Place) };
    });
    const needed = files.filter(({ soundHash }) => !soundHash);
    const differing = files.filter(({ soundHash, sha }) => soundHash && soundHash !== sha);
    const names = (some: typeof files): string => some.map(({ file }) => file).join(", ");
    try {
      for (const { file, staged, sha, cached } of needed) {
        checkForm(image, file, outlineOf(staged));
        if (sha === (cached?.remembered ?? sha)) continue;
        const problem = `The cache's ${file} is damaged, and the archive's is not what it was before`;
        throw new SnapshotIntegrityError(problem, REMOVE_HINT);
      }
    } catch (error) {
      if (this.options.verify !== false || !(error instanceof SnapshotIntegrityError)) throw error;
      return async () => `left out the damaged ${title}`;
    }
    // The merged metadata points at blocks inside the layers, so files of two builds must not be mixed.
    if (differing.length > 0 && needed.length > 0) {
      const problem = `The cache has ${names(differing)} with other content than the archive's ${title}`;
      throw new SnapshotAlreadyExistsError(problem, REMOVE_HINT);
    }

    return async () => {
      const { home } = this;
      const wasKnown = knownImages(home).has(image.manifestDigest);
      for (const { file, path, sha, staged, cached, soundHash } of files) {
        const now = cachedFile(home, file);
        if (soundHash) {
          if (!now) throw new SourceChangedError(`${file} left the cache during the load`, "Load the archive again.");
          if (cached && soundHash === sha) await rememberHash(home, file, cached.stats, sha);
        } else if (!now || now.stats.ino === cached?.stats.ino) {
          // By rename, since sandboxes may be running on the old one. A file that came meanwhile stays.
          await publish(staged, path);
          await rememberHash(home, file, statSync(path, { bigint: true }), sha);
        }
      }
      await mendVmdk(home, image);
      // Last, since it is what makes msb see the image. A tag that points elsewhere here is left alone.
      const isTagged = imageByReference(home, image.ref) !== null;
      // The metadata under its digest outlasts a prune, so an image whose files were gone takes its tag again.
      if (!wasKnown || (!isTagged && needed.length > 0)) {
        const reference = isTagged ? pinned(image.ref, image.manifestDigest) : image.ref;
        await replaceFile(join(home.cache, metadataFile(reference)), image.metadata);
      }
      if (differing.length > 0)
        return `kept the cached ${title}, although the archive's ${names(differing)} differs: one may be damaged`;
      const damaged = needed.filter(({ cached }) => cached);
      if (damaged.length > 0) return `replaced the damaged ${names(damaged)} of ${title}`;
      return wasKnown && needed.length === 0 ? `${title} was already cached` : `installed ${title}`;
    };
  }

  /** Deletes what was not installed. */
  async discard(): Promise<void> {
    // The first may have made the folder that holds the others.
    for (const staging of [...this.#stagings.values()].toReversed()) await staging.discard();
  }

  async #examine(file: string): Promise<Place> {
    const cached = cachedFile(this.home, file);
    if (!cached) return { path: join(this.home.cache, file), cached, soundHash: null };
    const hash = erofsFault(outlineOf(cached.path)) ? null : await hashOf(cached, this.options);
    return { path: realpathSync(cached.path), cached, soundHash: hash === (cached.remembered ?? hash) ? hash : null };
  }
}

/** Throws unless an archive's `file` is well-formed. */
export function checkForm(image: Image, file: string, outline: Outline): void {
  const fault = formFault(image, outline);
  if (!fault) return;
  throw new SnapshotIntegrityError(
    `The archive's image is damaged: ${file} ${fault}`,
    "Save it again where the image is sound. To get the snapshot without its image, load with --no-verify.",
  );
}
