// The pull of one snapshot. Nothing gets a name until its files and its image have passed every check.
import { type Descriptor, filesOf } from "../../../artifact/descriptor.js";
import { ownNameOf, type StoredSnapshot, titleOf } from "../../../artifact/directory.js";
import { checkCovered, checkExpected, parseExpected, type Pin } from "../../../artifact/expect.js";
import { checkNewName } from "../../../artifact/names.js";
import { type Catalog, identitiesOf } from "../../../index/catalog.js";
import { loadCatalog } from "../../../index/refresh.js";
import type { Home } from "../../../msb/home.js";
import { withStaging } from "../../../os/staging.js";
import type { AtHand, Fetcher } from "../../../remote/fetcher.js";
import type { RemoteRecord } from "../../../remote/look-up.js";
import { pushDigestOf, rootsOf } from "../../../remote/push-digest.js";
import type { Remote } from "../../../remote/remote.js";
import { expectRestore } from "../../../remote/restore.js";
import type { PullOptions } from "../../../remote/types.js";
import { generationFor, occupantAt } from "../../../store/destination.js";
import { Placement } from "../../../store/placement.js";
import { alreadyExists, withStoreLock } from "../../../store/publish.js";
import { sideBySide } from "../../../together.js";
import type { SnapshotRecord } from "../../backend.js";
import { recordOf } from "../../record.js";
import { hasRoots, pathsOf, seedsFor } from "./at-hand.js";
import { ImagePull, noting } from "./image.js";

export interface PullNames {
  /** The name on the remote, which an archive digest pins. */
  readonly pushed: string | null;
  /** The name that it must have here. With none, a copy under any name will do. */
  readonly asked: string | null;
  /** The name for a new copy, if none is asked for. */
  readonly fallback: string | null;
}

export class SnapshotPull {
  constructor(
    private readonly home: Home,
    private readonly remote: Remote,
    private readonly fetcher: Fetcher,
    private readonly record: RemoteRecord,
    private readonly options: PullOptions,
  ) {}

  async run(names: PullNames): Promise<SnapshotRecord> {
    const { home, options } = this;
    if (this.record.layout === 2) expectRestore(this.record.data_bytes);
    const { pin, content } = await this.#pinned(names.pushed);
    const terms = { pinned: content, allowUnrecorded: pin === null || options.allowUnrecorded === true };
    const image = options.image === false ? null : new ImagePull(home, this.remote, this.fetcher, terms, options);
    try {
      const catalog = await loadCatalog(home, "read");
      const copy = this.#copiesIn(catalog).find((each) => names.asked === null || ownNameOf(each) === names.asked);
      if (copy?.descriptor && !options.setHead && (await hasRoots(copy, rootsOf(this.record), options))) {
        const fetchImage = (await image?.plan(this.record, copy.descriptor.image)) ?? noting();
        const { steps, notes } = await fetchImage(options);
        for (const install of steps) notes.push(await withStoreLock(home, options.signal, install));
        return { ...recordOf(copy), notes: [...notes, `${titleOf(copy)} was here already`] };
      }
      return await this.#install(names, copy, pin, image, catalog);
    } finally {
      await image?.discard();
    }
  }

  #install(
    names: PullNames,
    copy: StoredSnapshot | undefined,
    pin: Pin,
    image: ImagePull | null,
    catalog: Catalog,
  ): Promise<SnapshotRecord> {
    const { home, record, fetcher, options } = this;
    return withStaging(home.snapshots, async (staging) => {
      const descriptor = await fetcher.descriptorOf(record);
      const placement = new Placement(home, home.snapshots, staging, { ...options, name: names.asked ?? undefined });
      const name = copy ? null : (names.asked ?? names.fallback);
      if (name !== null) this.#checkFree(name, placement.generationOf(descriptor));
      if (pin === "snapshot") checkCovered(uncoveredIn(descriptor), options);
      if (pin === "snapshot" && !options.allowUnrecorded) placement.distrustNames();

      const fetchImage = (await image?.plan(record, descriptor.image)) ?? noting();
      const atHand: AtHand = {
        seeds: seedsFor(descriptor, catalog),
        borrow: (file) => placement.borrow(descriptor, file),
        async findDisk({ digest, root }) {
          for (const each of catalog.withIdentity(digest))
            if (await hasRoots(each, [root], options)) return pathsOf(each)[0] ?? null;
          return null;
        },
      };
      const [files, { steps: images, notes }] = await sideBySide(
        options,
        (own) => fetcher.files(record, descriptor, staging, own, atHand),
        fetchImage,
      );
      const proven = filesOf(descriptor).every(({ integrity }) => integrity);
      const placed = await placement.place({ snapshots: [{ name, descriptor, files, proven }], images });
      return { ...recordOf(placed.head), notes: [...notes, ...placed.notes] };
    });
  }

  /** Fails unless the record claims what was expected. The bytes are held to those claims as they arrive. */
  async #pinned(name: string | null): Promise<{ pin: Pin; content: string | null }> {
    const { record, fetcher } = this;
    const expected = parseExpected(this.options.expect);
    const leavesImageOut = [null, record.digest, pushDigestOf(record, name, null)].includes(expected);
    const { manifestDigest } = record.layout === 1 ? record.image : record.descriptor.image;
    const holder = leavesImageOut ? null : await fetcher.findImage(record, manifestDigest);
    const content = holder && (await fetcher.claimedContent(holder));
    return { pin: checkExpected(expected, record.digest, pushDigestOf(record, name, content)), content };
  }

  /** Those in the generation and the group that a new copy would have. */
  #copiesIn(catalog: Catalog): StoredSnapshot[] {
    const { group } = this.options;
    const generation = generationFor(this.home, this.options);
    return catalog
      .withIdentity(this.record.digest)
      .filter((copy) => copy.descriptor?.generation === (generation ?? copy.descriptor?.generation))
      .filter((copy) => group === undefined || copy.group?.name === group);
  }

  /** Placing it would find this out too, but only after the download. */
  #checkFree(name: string, generation: "0.6" | "0.7"): void {
    checkNewName(name);
    const occupant = occupantAt({ folder: this.home.snapshots, name, generation, group: this.options.group });
    if (occupant && !this.options.force && !identitiesOf(occupant).includes(this.record.digest))
      throw alreadyExists(occupant.path, "Pull it under another name with --name, or replace that one with --force.");
  }
}

/** What a snapshot's own digest says nothing of. */
function uncoveredIn(descriptor: Descriptor): string[] {
  const { digest, generation, labels } = descriptor;
  return [
    ...(filesOf(descriptor).every(({ integrity }) => integrity)
      ? []
      : [`the disk of ${digest}, which has no recorded hash`]),
    ...(generation === "0.7" && labels.length > 0 ? [`the labels of ${digest}`] : []),
  ];
}
