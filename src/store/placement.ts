// Decides where each incoming snapshot goes, given what is there already, and then puts it there.
import { statSync } from "node:fs";
import { link } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { type Conversion, to06, to07 } from "../artifact/convert.js";
import { type Descriptor, filesOf, type LargeFile, MERKLE } from "../artifact/descriptor.js";
import { hexOf } from "../artifact/digest.js";
import { conditionOf, ownNameOf, readArtifact, type StoredSnapshot, titleOf } from "../artifact/directory.js";
import { UnrecordedError } from "../artifact/errors.js";
import { knownHash } from "../artifact/facts.js";
import { rootOfFile } from "../artifact/integrity.js";
import { isGroupName, isUsableName } from "../artifact/names.js";
import { SnapshotHasChildrenError, SnapshotIntegrityError } from "../errors.js";
import { imageByReference, pinned } from "../image/cache.js";
import { type Catalog, identitiesOf } from "../index/catalog.js";
import { Lookup } from "../index/lookup.js";
import { inStepWithMsb } from "../index/msb-index.js";
import { canonicalPath } from "../index/outside.js";
import type { Home } from "../msb/home.js";
import type { Staging } from "../os/staging.js";
import { statOf } from "../os/stamp.js";
import type { OperationOptions } from "../progress.js";
import {
  checkDestination,
  checkIdIsFree,
  type Destination,
  generationFor,
  occupantAt,
  type Pending,
  publication,
} from "./destination.js";
import { memberOf, selectHead } from "./groups.js";
import { checkChildless, checkDeletable, checkOwnFiles } from "./guards.js";
import { Assembler, flattened, type Incoming, type IncomingSnapshot } from "./incoming.js";
import { alreadyExists, noteArrival, withStoreLock } from "./publish.js";
import { renaming } from "./rename.js";
import type { GroupOptions, MsbGeneration } from "./types.js";

const TAKEN_HINT = "Load it under another name with --name, or replace that one with --force.";

export interface PlaceOptions extends OperationOptions, GroupOptions {
  /** For the head, in place of the name that it came with. */
  readonly name?: string;
  readonly force?: boolean;
}

export interface Placed {
  readonly head: StoredSnapshot;
  readonly notes: readonly string[];
}

/** What was decided for one snapshot. */
interface Step extends Pending {
  readonly digest: string;
  readonly name: string | null;
}

export class Placement {
  readonly #notes: string[] = [];
  /** The Merkle roots of files that have been read, by inode and time. */
  readonly #roots = new Map<string, string>();
  readonly #folder: string;
  readonly #generation: MsbGeneration | null;
  readonly #assembler: Assembler;
  /** For what is looked up before the lock is taken. */
  readonly #lenders: Lookup;
  #trustsNames = true;

  constructor(
    private readonly home: Home,
    private readonly folder: string,
    private readonly staging: Staging,
    private readonly options: PlaceOptions,
  ) {
    this.#folder = dirname(canonicalPath(home, join(folder, "any")));
    this.#generation = generationFor(home, options);
    this.#assembler = new Assembler(staging, options);
    this.#lenders = new Lookup(home, "update");
  }

  /** The generation that it will be stored in. Where nothing says, a snapshot keeps its own. */
  generationOf({ generation }: Descriptor): MsbGeneration {
    return this.#generation ?? (generation === "0.7" ? "0.7" : "0.6");
  }

  /** A staged link to a file here that has the recorded root, which spares writing it: a copy's, or a layer that its parent shares. */
  async borrow(descriptor: Descriptor, { file, integrity }: LargeFile): Promise<string | null> {
    if (integrity?.algorithm !== MERKLE) return null;
    const catalog = await this.#lenders.find({ identities: [descriptor.digest, descriptor.parent] });
    const copies = this.options.name === undefined ? this.#copiesOf(catalog, descriptor) : [];
    const parents = descriptor.generation === "0.7" ? catalog.withIdentity(descriptor.parent ?? "") : [];
    const [path] = [...copies.slice(0, 1), ...parents].flatMap((lender) =>
      (lender.fault ? [] : (lender.descriptor?.layers ?? []))
        .filter(
          (layer) => layer.integrity?.digest === integrity.digest && (lender === copies[0] || layer.file === file),
        )
        .map((layer) => join(lender.path, layer.file)),
    );
    if (!path) return null;
    // Linked, in case the lender is removed before the load ends.
    const staged = this.staging.newPath();
    const linked = await link(path, staged).then(
      () => true,
      () => false,
    );
    return linked && (await this.#rootOf(staged)) === integrity.digest ? staged : null;
  }

  /** For names that the expected digest does not cover: ancestors take none, and the head's replaces nothing. */
  distrustNames(): void {
    this.#trustsNames = false;
  }

  /** Data comes before what points to it: the image, then each parent before its child. */
  async place({ snapshots: given, images }: Incoming): Promise<Placed> {
    const { home, options } = this;
    const snapshots: IncomingSnapshot[] = [];
    for (const each of given)
      snapshots.push(
        this.generationOf(each.descriptor) === "0.6" ? await flattened(each, this.staging, options) : each,
      );

    return withStoreLock(home, options.signal, async () => {
      const lookup = new Lookup(home, "update");
      const steps: Step[] = [];
      for (const snapshot of snapshots) steps.push(await this.#decide(snapshot, snapshots, steps, lookup));

      options.signal?.throwIfAborted();
      const changes = steps.flatMap((step) => step.changes);
      const { result: head, notes } = await inStepWithMsb(home, changes, async () => {
        for (const install of images) this.#notes.push(await install());
        const placed: StoredSnapshot[] = [];
        for (const { apply } of steps) placed.push(await apply());
        return placed.at(-1) as StoredSnapshot;
      });
      const { image } = (snapshots.at(-1) as IncomingSnapshot).descriptor;
      return { head, notes: [...this.#notes, ...architectureNotes(home, image), ...notes] };
    });
  }

  async #decide(
    snapshot: IncomingSnapshot,
    all: readonly IncomingSnapshot[],
    earlier: readonly Step[],
    lookup: Lookup,
  ): Promise<Step> {
    const { home, options } = this;
    const { descriptor } = snapshot;
    const isHead = snapshot === all.at(-1);
    const name = this.#nameFor(snapshot, all.at(-1) as IncomingSnapshot, earlier);
    const parent =
      earlier.at(-1)?.digest ??
      (descriptor.parent && (await lookup.withIdentity(descriptor.parent))[0]?.descriptor?.digest) ??
      null;
    let converted = this.#convert(snapshot, parent);
    // A copy that was converted elsewhere has only the new digest.
    const catalog = await lookup.find({ identities: [descriptor.digest, converted.descriptor.digest] });
    const copies = [descriptor, converted.descriptor].flatMap((each) => this.#copiesOf(catalog, each));
    // A second copy is made only when it is asked for by name, and a group has room for one.
    const wantsSecond = isHead && options.name !== undefined && options.group === undefined;
    const copy =
      copies.find((each) => name !== null && (options.group ? ownNameOf(each) : topNameOf(each)) === name) ??
      copies.find((each) => ownNameOf(each) === null && (options.group || !each.name || !wantsSecond)) ??
      (wantsSecond ? undefined : copies[0]);
    const repairs = copy && !(await this.#isSame(copy, snapshot)) ? copy : null;
    if (copy && !repairs) {
      if (isHead) this.#notes.push(`${titleOf(copy)} was here already`);
      // One that came as a nameless ancestor takes its name now.
      const newName = isHead && ownNameOf(copy) === null && (options.group || !copy.name) ? name : null;
      if (newName === null || !this.#isTaken(newName))
        return {
          digest: copy.descriptor?.digest as string,
          name: newName,
          ...this.#keep(copy, newName, isHead),
        };
    }

    if (repairs?.descriptor) {
      const again = this.#convert(snapshot, repairs.descriptor.parent);
      converted = { ...again, origin: repairs.facts.origin ?? again.origin };
    }
    const { digest, id } = converted.descriptor;
    this.#notes.push(...converted.notes);
    const to: Destination = {
      folder: this.folder,
      generation: this.generationOf(descriptor),
      name: (repairs ? ownNameOf(repairs) : name) ?? hexOf(digest),
      group: repairs ? repairs.group?.name : options.group,
      setHead: isHead && options.setHead,
    };
    if (to.generation === "0.7" && !repairs) checkDestination(to);
    const occupant = occupantAt(to);
    const upgrades = !repairs && occupant && (await this.#isOlderForm(occupant, snapshot, to)) ? occupant : null;
    if (repairs) this.#checkRepair(repairs, snapshot);
    else if (upgrades) checkOwnFiles(home, upgrades);
    else if (occupant) this.#checkReplace(occupant, digest, all, await lookup.find({ relativesOf: [occupant] }));
    checkIdIsFree(to, id, occupant);
    const staged = await this.#assembler.assemble(
      converted,
      snapshot.files,
      (repairs ?? upgrades)?.facts.pinned ?? false,
    );
    return {
      digest,
      name: to.name,
      ...publication(home, staged, to, occupant, this.staging, TAKEN_HINT),
    };
  }

  #keep(copy: StoredSnapshot, newName: string | null, isHead: boolean): Pending {
    const seen = { ...copy, path: join(this.folder, copy.path.slice(this.#folder.length)) };
    const renamed = newName === null ? null : renaming(this.home, seen, newName, this.options.group === undefined);
    const apply = async (): Promise<StoredSnapshot> => {
      await noteArrival(seen);
      if (isHead && this.options.setHead && copy.group) await selectHead(seen);
      return renamed?.apply() ?? (readArtifact(seen.path) as StoredSnapshot);
    };
    return { changes: renamed?.changes ?? [seen], apply };
  }

  #nameFor(snapshot: IncomingSnapshot, head: IncomingSnapshot, earlier: readonly Step[]): string | null {
    const usable = ({ name, descriptor }: IncomingSnapshot): string | null => {
      const isUsable = this.generationOf(descriptor) === "0.7" ? isGroupName : isUsableName;
      return name !== null && isUsable(name) && name !== hexOf(descriptor.digest) ? name : null;
    };
    const headName = this.options.name ?? usable(head);
    if (snapshot === head) {
      if (headName === null && head.name) this.#notes.push(`its name ${JSON.stringify(head.name)} cannot be used here`);
      return headName;
    }
    // An ancestor's name is not worth a clash.
    const name = this.#trustsNames ? usable(snapshot) : null;
    return name === null || name === headName || this.#isTaken(name) || earlier.some((step) => step.name === name)
      ? null
      : name;
  }

  #isTaken(name: string): boolean {
    const { group } = this.options;
    return Boolean(group === undefined ? statOf(join(this.folder, name)) : memberOf(join(this.folder, group), name));
  }

  /** `parent` is the digest that a descriptor converted to 0.6 will name. */
  #convert({ descriptor, files, proven }: IncomingSnapshot, parent: string | null): Conversion {
    const generation = this.generationOf(descriptor);
    if (descriptor.generation === generation) return { descriptor, origin: null, notes: [] };
    return generation === "0.7"
      ? to07(descriptor)
      : to06(descriptor, parent, proven ? (files[0]?.root as string) : null);
  }

  /** After msb is upgraded, loading an archive again turns the folder that came from it into a group. */
  async #isOlderForm(occupant: StoredSnapshot, snapshot: IncomingSnapshot, to: Destination): Promise<boolean> {
    const isOlder = to.generation === "0.7" && !occupant.group;
    return isOlder && occupant.descriptor?.digest === snapshot.descriptor.digest && this.#isSame(occupant, snapshot);
  }

  /** What came replaces different files under the same digest, if a recorded or kept hash says which are right. */
  #checkRepair(copy: StoredSnapshot, { proven, files }: IncomingSnapshot): void {
    if (copy.fault && conditionOf(copy.fault) !== "damaged") throw copy.fault;
    const isAsKept = (file: LargeFile, index: number): boolean => knownHash(copy, file)?.digest === files[index]?.root;
    const isDamaged = proven || copy.fault || (copy.descriptor && filesOf(copy.descriptor).every(isAsKept));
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

  #checkReplace(occupant: StoredSnapshot, digest: string, all: readonly IncomingSnapshot[], catalog: Catalog): void {
    // A folder that is named for this digest can only be a broken copy of it.
    const isBrokenCopy = !occupant.descriptor && topNameOf(occupant) === hexOf(digest);
    if (!this.options.force && !isBrokenCopy) throw alreadyExists(occupant.path, TAKEN_HINT);
    if (!this.#trustsNames && this.options.name === undefined && !isBrokenCopy) {
      throw new UnrecordedError(
        `The expected digest does not cover the archive's name, which would replace ${titleOf(occupant)}`,
        "Give the name with --name, or expect the archive digest.",
      );
    }
    checkDeletable(this.home, occupant);
    checkChildless(this.home, catalog, occupant, "Remove those first, or use --name.");
    if (all.some(({ descriptor }) => identitiesOf(occupant).includes(descriptor.parent ?? ""))) {
      throw new SnapshotHasChildrenError(
        `Snapshot ${titleOf(occupant)} is an ancestor of the one that would replace it`,
        "Use --name.",
      );
    }
  }

  /** Copies at the destination, in the generation to be written. */
  #copiesOf(catalog: Catalog, descriptor: Descriptor): StoredSnapshot[] {
    const [generation, { group }] = [this.generationOf(descriptor), this.options];
    return catalog
      .withIdentity(descriptor.digest)
      .filter((copy) => copy.descriptor?.generation === generation && Boolean(copy.group) === (generation === "0.7"))
      .filter((copy) => dirname(copy.group ? dirname(copy.path) : copy.path) === this.#folder)
      .filter((copy) => group === undefined || copy.group?.name === group);
  }

  /** A digest names a descriptor, and says nothing of whether the files beside it are still whole. */
  async #isSame({ path, descriptor, fault }: StoredSnapshot, { files }: IncomingSnapshot): Promise<boolean> {
    if (fault || !descriptor) return false;
    for (const [index, { file, integrity }] of filesOf(descriptor).entries()) {
      // One that has its recorded root is sound, whatever an unchecked archive holds.
      if (![files[index]?.root, integrity?.digest].includes(await this.#rootOf(join(path, file)))) return false;
    }
    return true;
  }

  async #rootOf(path: string): Promise<string> {
    const { ino, mtimeMs } = statSync(path);
    const key = `${ino}:${mtimeMs}`;
    const root = this.#roots.get(key) ?? (await rootOfFile(path, "comparing", this.options));
    this.#roots.set(key, root);
    return root;
  }
}

/** Only an image that is in the cache can tell. */
function architectureNotes(home: Home, { ref, manifestDigest }: Descriptor["image"]): string[] {
  const image = [ref, pinned(ref, manifestDigest)]
    .map((reference) => imageByReference(home, reference))
    .find((each) => each?.manifestDigest === manifestDigest);
  const theirs: unknown = image && JSON.parse(image.rawConfig).architecture;
  const ours = process.arch === "x64" ? "amd64" : process.arch;
  if (typeof theirs !== "string" || theirs === ours) return [];
  return [`its image ${ref} is for ${theirs.slice(0, 40)}, and this machine is ${ours}: it will not boot here`];
}

/** The name of its folder, or of its group's. */
function topNameOf({ group, path }: StoredSnapshot): string {
  return group?.name ?? basename(path);
}
