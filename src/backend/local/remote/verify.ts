// Proves that a remote's snapshots can be pulled, by rebuilding each in a scratch folder. Nothing is installed.
import { filesOf } from "../../../artifact/descriptor.js";
import { checkExpected, parseExpected, type Pin } from "../../../artifact/expect.js";
import { explained, MsbsnapError, SnapshotNotFoundError } from "../../../errors.js";
import { outlineOf } from "../../../image/erofs-form.js";
import { checkForm } from "../../../image/incoming.js";
import type { Home } from "../../../msb/home.js";
import { Staging, withStaging } from "../../../os/staging.js";
import { RemoteError } from "../../../remote/errors.js";
import { Fetcher } from "../../../remote/fetcher.js";
import { readArchivedImage } from "../../../remote/layout-1.js";
import { type RemoteRecord, withStandingRecord } from "../../../remote/look-up.js";
import { pushDigestOf } from "../../../remote/push-digest.js";
import { blobsOf } from "../../../remote/record.js";
import { Remote, withRemote } from "../../../remote/remote.js";
import { openStorage } from "../../../remote/storage/open.js";
import { PackChecker } from "../../../remote/upkeep/pack-checker.js";
import type { SnapshotRecord } from "../../backend.js";
import type { CheckOptions, CheckReport } from "../verify/types.js";
import { type Described, RemoteCatalog } from "./list.js";

export function checkOnRemote(
  home: Home,
  location: string,
  reference: string,
  options: CheckOptions,
): Promise<CheckReport> {
  parseExpected(options.expect);
  return withRemote(home, location, options.signal, async (remote) => {
    const catalog = await RemoteCatalog.read(remote, options);
    const { described, name } = catalog.find(reference);
    return withStaging(home.state, (staging) =>
      new RemoteCheck(home, remote, catalog, staging, options).run(described, name),
    );
  });
}

type Outcome = { readonly report: CheckReport } | { readonly error: MsbsnapError };

/** Damage is a result here. A snapshot with several names is rebuilt once. */
export async function* checkRemote(
  home: Home,
  location: string,
  options: CheckOptions,
): AsyncGenerator<Outcome & { readonly snapshot: SnapshotRecord }> {
  const remote = new Remote(home, await openStorage(location, options.signal));
  let staging: Staging | undefined;
  try {
    const catalog = await RemoteCatalog.read(remote, options);
    if (options.strict && catalog.all.length === 0)
      throw new SnapshotNotFoundError(
        `There is no snapshot on ${remote.storage.location}`,
        "Check the remote, and attach its drive.",
      );
    staging = await Staging.in(home.state);
    const check = new RemoteCheck(home, remote, catalog, staging, options);
    for (const { described, snapshot } of catalog.rows()) {
      const outcome = await check.run(described, snapshot.name).then(
        (report): Outcome => ({ report }),
        (thrown: unknown): Outcome => {
          const error = explained(thrown);
          if (!(error instanceof MsbsnapError) || error instanceof RemoteError) throw error;
          return { error };
        },
      );
      // One that was removed since the listing is no longer part of the remote.
      if (!("error" in outcome && outcome.error instanceof SnapshotNotFoundError)) yield { snapshot, ...outcome };
    }
  } catch (error) {
    throw explained(error);
  } finally {
    await staging?.discard();
    await remote.storage.close();
  }
}

interface Proven {
  readonly record: RemoteRecord;
  /** The content digest of its image, if it has one on the remote. */
  readonly content: string | null;
}

class RemoteCheck {
  readonly #packs: PackChecker;
  readonly #fetcher: Fetcher;
  readonly #proofs = new Map<Described, Promise<Proven>>();
  #noted: Promise<Set<string>> | undefined;

  constructor(
    private readonly home: Home,
    private readonly remote: Remote,
    private readonly catalog: RemoteCatalog,
    staging: Staging,
    private readonly options: CheckOptions,
  ) {
    this.#packs = new PackChecker(remote, staging, options);
    this.#fetcher = new Fetcher(remote, null, options, this.#packs);
  }

  async run(described: Described, name: string | null): Promise<CheckReport> {
    const { packed, archived, fault } = described.holding;
    if (fault) throw fault;
    const { remote } = this;
    const proof =
      this.#proofs.get(described) ??
      withStandingRecord({ storage: remote.storage, noting: remote }, (packed ?? archived) as RemoteRecord, (record) =>
        this.#prove(record),
      );
    this.#proofs.set(described, proof);
    const { record, content } = await proof;

    const [whole, imageless] = [content, null].map((image) => pushDigestOf(record, name ?? record.name, image)) as [
      string,
      string,
    ];
    const expected = parseExpected(this.options.expect);
    const pin: Pin = checkExpected(expected, record.digest, expected === imageless ? imageless : whole);
    const descriptor = described.descriptor ?? (await this.#fetcher.descriptorOf(record));
    const unrecorded = filesOf(descriptor).filter(({ integrity }) => !integrity);
    const image = `base image ${descriptor.image.ref} (${descriptor.image.manifestDigest})`;
    const isUncovered = content !== null && expected !== null && expected !== whole;
    const hasImage =
      content !== null || (await this.#fetcher.findImage(record, descriptor.image.manifestDigest)) !== null;
    return {
      status: isUncovered || (unrecorded.length > 0 && pin !== "whole") ? "unrecorded" : "verified",
      kind: "snapshot",
      snapshot: this.catalog.recordOf({ ...described, descriptor, fault: null }, name ?? undefined),
      archiveDigest: whole,
      checked: [
        "every byte of every object that it needs",
        ...(pin
          ? [`${pin === "whole" ? "its files and its name" : "the descriptor"}, against the expected digest`]
          : []),
        ...filesOf(descriptor).map(({ file, integrity }) =>
          integrity
            ? `${file}, against ${integrity.algorithm} ${integrity.digest}`
            : `${file}, against the root that it was pushed with`,
        ),
        ...(content ? [`the layers of the ${image}, against the hashes that they were pushed with`] : []),
      ],
      notChecked: [
        ...unrecorded.map(
          ({ file }) => `what happened before the push to ${file}: no hash was recorded in its descriptor`,
        ),
        ...(isUncovered ? [`the ${image}: only the remote's own word, not the expected digest, stands for it`] : []),
        ...(hasImage && !content ? [`the ${image}: it is stored with another snapshot`] : []),
      ],
      missing: [
        ...(descriptor.parent && !this.catalog.lineage.parentOf(described) ? [`parent ${descriptor.parent}`] : []),
        ...(hasImage ? [] : [image]),
      ],
    };
  }

  async #prove(record: RemoteRecord): Promise<Proven> {
    const fetcher = this.#fetcher;
    if (record.layout === 2) {
      await this.#packs.check(record.packs);
      await fetcher.mapOf(record);
    }
    const descriptor = await fetcher.descriptorOf(record);
    await withStaging(this.home.state, (staging) => fetcher.files(record, descriptor, staging, this.options));
    const holder =
      record.layout === 1
        ? await readArchivedImage(this.remote.storage, descriptor.image.manifestDigest)
        : record.image && record;
    const content = await withStaging(this.home.state, async (staging) => {
      const fetched =
        holder &&
        (await fetcher.image(
          holder,
          async (file) => (file.endsWith(".vmdk") ? null : staging.newPath()),
          this.options,
        ));
      for (const file of fetched?.image.objects ?? [])
        if (fetched) checkForm(fetched.image, file, outlineOf(fetched.files.get(file)?.file as string));
      return fetched?.content ?? null;
    });
    // What an earlier reader found may have been a fault on the way, or have been restored since.
    const noted = await (this.#noted ??= this.remote.damagedBlobs());
    for (const { digest } of record.layout === 2 ? blobsOf(record) : [])
      if (noted.delete(digest)) await this.remote.forgetDamage(digest);
    return { record, content };
  }
}
