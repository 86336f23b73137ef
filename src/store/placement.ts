// Decides where each snapshot of an archive goes, given what is there already, and then puts it there.
import { statSync } from "node:fs";
import { link } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { type Conversion, convert } from "../artifact/convert.js";
import { type Descriptor, type Layer, MERKLE } from "../artifact/descriptor.js";
import { hexOf } from "../artifact/digest.js";
import { conditionOf, readArtifact, type StoredSnapshot, titleOf } from "../artifact/directory.js";
import { UnrecordedError } from "../artifact/errors.js";
import { knownHash } from "../artifact/facts.js";
import { rootOfFile } from "../artifact/integrity.js";
import { isUsableName } from "../artifact/names.js";
import { SnapshotHasChildrenError, SnapshotIntegrityError } from "../errors.js";
import { type Catalog, identitiesOf } from "../index/catalog.js";
import { canonicalPath } from "../index/outside.js";
import { loadCatalog } from "../index/refresh.js";
import type { Home } from "../msb/home.js";
import type { Staging } from "../os/staging.js";
import { statOf } from "../os/stamp.js";
import type { OperationOptions } from "../progress.js";
import { checkChildless, checkDeletable, checkOwnFiles } from "./guards.js";
import { assemble, type Incoming, type IncomingSnapshot } from "./incoming.js";
import { alreadyExists, install, noteArrival, occupantOf, withStoreLock } from "./publish.js";

const TAKEN_HINT = "Load it under another name with --name, or replace that one with --force.";

/** A rename that gives a snapshot its place. With `from` equal to `to`, it is there already. */
interface Move {
  readonly from: string;
  readonly to: string;
  readonly replace: boolean;
  readonly digest: string;
  readonly wasHere?: boolean;
}

export interface PlaceOptions extends OperationOptions {
  /** For the head, in place of the name that it came with. */
  readonly name?: string;
  readonly force?: boolean;
}

export interface Placed {
  readonly head: StoredSnapshot;
  readonly notes: readonly string[];
}

export class Placement {
  readonly #notes: string[] = [];
  /** The Merkle roots of disks that have been read, by inode and time. */
  readonly #roots = new Map<string, string>();
  /** Links to disks that were here already, by digest. */
  readonly borrowed = new Map<string, string>();
  readonly #folder: string;
  #earlier: Promise<Catalog> | undefined;
  #trustsNames = true;

  constructor(
    private readonly home: Home,
    private readonly folder: string,
    private readonly staging: Staging,
    private readonly options: PlaceOptions,
  ) {
    this.#folder = dirname(canonicalPath(home, join(folder, "any")));
  }

  /** Whether writing this snapshot's disk can be spared, because a copy here has its recorded root. */
  async borrowDisk(descriptor: Descriptor): Promise<boolean> {
    const layer = descriptor.layers[0] as Layer;
    if (descriptor.generation !== "0.6" || layer.integrity?.algorithm !== MERKLE || this.options.name !== undefined)
      return false;
    const [copy] = this.#copiesOf(await (this.#earlier ??= loadCatalog(this.home)), descriptor);
    if (!copy || copy.fault) return false;
    // Linked, in case the copy is removed before the load ends.
    const file = this.staging.newPath();
    const linked = await link(join(copy.path, layer.file), file).then(
      () => true,
      () => false,
    );
    if (!linked || (await this.#rootOf(file)) !== layer.integrity.digest) return false;
    this.borrowed.set(descriptor.digest, file);
    return true;
  }

  /** For names that the expected digest does not cover: ancestors take none, and the head's replaces nothing. */
  distrustNames(): void {
    this.#trustsNames = false;
  }

  /** Data comes before what points to it: the image, then each parent before its child. */
  place({ snapshots, images }: Incoming): Promise<Placed> {
    const { home, options } = this;
    return withStoreLock(home, options.signal, async () => {
      const catalog = await loadCatalog(home);
      const moves: Move[] = [];
      for (const snapshot of snapshots) moves.push(await this.#decide(snapshot, snapshots, moves, catalog));

      options.signal?.throwIfAborted();
      for (const step of images) this.#notes.push(await step());
      for (const { from, to, replace, wasHere } of moves) {
        if (wasHere) await noteArrival({ path: from });
        if (from !== to) await install(home, from, to, replace, TAKEN_HINT);
      }
      return { head: readArtifact(moves.at(-1)?.to as string) as StoredSnapshot, notes: this.#notes };
    });
  }

  async #decide(
    snapshot: IncomingSnapshot,
    all: readonly IncomingSnapshot[],
    earlier: readonly Move[],
    catalog: Catalog,
  ): Promise<Move> {
    const { descriptor } = snapshot;
    const isHead = snapshot === all.at(-1);
    const headName = this.options.name ?? usableName(all.at(-1) as IncomingSnapshot);
    let name = isHead ? headName : usableName(snapshot);
    // An ancestor's name is not worth a clash.
    const isTaken = (path: string): boolean => Boolean(statOf(path)) || earlier.some((move) => move.to === path);
    if (!isHead && name !== null && (!this.#trustsNames || name === headName || isTaken(join(this.folder, name))))
      name = null;
    if (isHead && name === null && snapshot.name)
      this.#notes.push(`its name ${JSON.stringify(snapshot.name)} cannot be used here`);

    const parent =
      earlier.at(-1)?.digest ??
      (descriptor.parent && catalog.withIdentity(descriptor.parent)[0]?.descriptor?.digest) ??
      null;
    let converted = conversionOf(snapshot, parent);
    // A copy that was converted elsewhere has only the new digest.
    const copies = [descriptor, converted.descriptor].flatMap((each) => this.#copiesOf(catalog, each));
    const named = copies.find((copy) => basename(copy.path) === name);
    // A second copy is made only when it is asked for by name.
    const copy = named ?? copies.find((each) => each.name === null || !isHead || this.options.name === undefined);
    const repairs = copy && !(await this.#isSame(copy, snapshot)) ? copy : null;
    if (copy && !repairs) {
      const from = join(this.folder, basename(copy.path));
      const digest = copy.descriptor?.digest as string;
      if (isHead) this.#notes.push(`${titleOf(copy)} was here already`);
      // One that came as a nameless ancestor takes its name now.
      const to = isHead && copy.name === null && name !== null ? join(this.folder, name) : from;
      if (to === from || !statOf(to)) return { from, to, replace: false, digest, wasHere: true };
    }
    if (repairs?.descriptor)
      converted = {
        ...conversionOf(snapshot, repairs.descriptor.parent),
        origin: repairs.facts.origin ?? converted.origin,
      };
    const { digest } = converted.descriptor;
    this.#notes.push(...converted.notes);
    const to = join(this.folder, repairs ? basename(repairs.path) : (name ?? hexOf(digest)));
    const occupant = occupantOf(to);
    if (repairs) this.#checkRepair(repairs, snapshot);
    else if (occupant) this.#checkReplace(occupant, converted.descriptor, all, catalog);
    const from = await assemble(converted, snapshot.files, repairs?.facts.pinned ?? false, this.staging);
    return { from, to, replace: occupant !== null, digest };
  }

  /** The archive's disk replaces a different one under the same digest, if a recorded or kept hash says which is right. */
  #checkRepair(copy: StoredSnapshot, { proven, files }: IncomingSnapshot): void {
    if (copy.fault && conditionOf(copy.fault) !== "damaged") throw copy.fault;
    const layer = copy.descriptor?.layers[0];
    const isDamaged = proven || copy.fault || (layer && knownHash(copy, layer)?.digest === files[0]?.root);
    if (!isDamaged && !this.options.force) {
      throw new SnapshotIntegrityError(
        `${copy.path} has the archive's digest but another disk, and no hash was checked to say which is right`,
        "Keep both with --name, or take the archive's with --force.",
      );
    }
    // A pin keeps a snapshot from being replaced, not from being mended.
    (isDamaged ? checkOwnFiles : checkDeletable)(this.home, copy);
    this.#notes.push(`replaced the damaged copy at ${copy.path}`);
  }

  #checkReplace(
    occupant: StoredSnapshot,
    descriptor: Descriptor,
    all: readonly IncomingSnapshot[],
    catalog: Catalog,
  ): void {
    // A folder that is named for this digest can only be a broken copy of it.
    const isBrokenCopy = !occupant.descriptor && basename(occupant.path) === hexOf(descriptor.digest);
    if (!this.options.force && !isBrokenCopy) throw alreadyExists(occupant.path, TAKEN_HINT);
    if (!this.#trustsNames && this.options.name === undefined && !isBrokenCopy) {
      throw new UnrecordedError(
        `The expected digest does not cover the archive's name, which would replace ${titleOf(occupant)}`,
        "Give the name with --name, or expect the archive digest.",
      );
    }
    checkDeletable(this.home, occupant);
    checkChildless(this.home, catalog, occupant, "Remove those first, or use --name.");
    if (all.some((each) => identitiesOf(occupant).includes(each.descriptor.parent ?? ""))) {
      throw new SnapshotHasChildrenError(
        `Snapshot ${titleOf(occupant)} is an ancestor of the one that would replace it`,
        "Use --name.",
      );
    }
  }

  /** Copies in the destination folder, in the format that we write. */
  #copiesOf(catalog: Catalog, descriptor: Descriptor): StoredSnapshot[] {
    return catalog
      .withIdentity(descriptor.digest)
      .filter((copy) => dirname(copy.path) === this.#folder && copy.descriptor?.generation === "0.6");
  }

  /** A digest names a descriptor, and says nothing of whether the disk beside it is still whole. */
  async #isSame({ path, descriptor, fault }: StoredSnapshot, snapshot: IncomingSnapshot): Promise<boolean> {
    if (fault || !descriptor) return false;
    const layer = descriptor.layers[0] as Layer;
    // One that has its recorded root is sound, whatever an unchecked archive holds.
    return [snapshot.files[0]?.root, layer.integrity?.digest].includes(await this.#rootOf(join(path, layer.file)));
  }

  async #rootOf(path: string): Promise<string> {
    const { ino, mtimeMs } = statSync(path);
    const key = `${ino}:${mtimeMs}`;
    const root = this.#roots.get(key) ?? (await rootOfFile(path, "comparing", this.options));
    this.#roots.set(key, root);
    return root;
  }
}

/** `parent` is the digest that a converted descriptor will name. */
function conversionOf({ descriptor, files, proven }: IncomingSnapshot, parent: string | null): Conversion {
  if (descriptor.generation === "0.6") return { descriptor, origin: null, notes: [] };
  return convert(descriptor, parent, proven ? (files[0]?.root as string) : null);
}

function usableName({ name, descriptor }: IncomingSnapshot): string | null {
  return name !== null && isUsableName(name) && name !== hexOf(descriptor.digest) ? name : null;
}
