// The image of a pull. Which image that is, and under what tag, only a checked descriptor says.
import { contentsOf } from "../../../archive/contents.js";
import { imageFileOf } from "../../../archive/layout.js";
import { imagesOf } from "../../../archive/proof.js";
import { receive, type ReceivePlan, type Received } from "../../../archive/receive.js";
import { checkCovered } from "../../../artifact/expect.js";
import { withStoreLock } from "../../../store/publish.js";
import { SnapshotIntegrityError } from "../../../errors.js";
import { contentDigestIn, contentDigestOf } from "../../../image/content-digest.js";
import { hasSoundFiles, ImageHealth, type ImageId } from "../../../image/health.js";
import { ImageIntake } from "../../../image/incoming.js";
import type { Home } from "../../../msb/home.js";
import type { Image } from "../../../image/cache.js";
import { mendVmdk } from "../../../image/vmdk.js";
import type { OperationOptions } from "../../../progress.js";
import { checkArchive, readRecord, type RecordOf, REPAIR_HINT, withArchive } from "../../../remote/layout.js";
import type { Store } from "../../../remote/storage/storage.js";

type RemoteImage = RecordOf<"images">;

export interface ImageTerms {
  /** The content digest that the expected digest pins. */
  readonly pinned: string | null;
  /** Whether an image that is not pinned may be installed. */
  readonly allowUnrecorded: boolean;
}

export class ImagePull {
  readonly #health: ImageHealth;

  constructor(
    private readonly home: Home,
    private readonly store: Store,
    private readonly terms: ImageTerms,
    private readonly operation: OperationOptions,
  ) {
    this.#health = new ImageHealth(home);
  }

  /** The record to download, if one is needed and there. Rejects if it is not whole, or may not be installed. */
  async source(id: ImageId): Promise<RemoteImage | null> {
    const fault = await this.#health.fault(id, this.operation);
    if (fault?.kind !== "missing" && fault?.kind !== "damaged") return null;
    const record = await readRecord(this.store, "images", id.manifestDigest);
    if (!record) return null;
    if (this.terms.pinned === null) checkCovered([`the layers of image ${id.ref}`], this.terms);
    await checkArchive(this.store, record);
    return record;
  }

  /** Gives what the user should know of it. */
  async get(id: ImageId): Promise<string[]> {
    const record = await this.source(id);
    if (record) return [await this.#install(id, record)];
    const [fault, cached] = [await this.#health.fault(id, this.operation), this.#health.find(id)];
    if (!cached) return [`its image ${id.ref} is neither here nor on the remote: get it before booting`];
    if (fault && !hasSoundFiles(fault)) return [`${fault.problem}. ${fault.hint}`];
    await mendVmdk(this.home, cached.image);
    const { pinned } = this.terms;
    if (pinned === null || pinned === (await contentDigestIn(this.home, cached, pinned, this.operation))) return [];
    return [`kept the cached image ${id.ref}, although the one that was pushed differs: one may be damaged`];
  }

  async #install({ ref }: ImageId, record: RemoteImage): Promise<string> {
    const { home, store, operation } = this;
    const intake = new ImageIntake(home, operation);
    try {
      const destination: ReceivePlan["destination"] = async (kind, { path }) =>
        kind === "image-object" ? intake.destination(imageFileOf(path) as string) : null;
      const install = await withArchive(store, record, async () => {
        const { image, files } = await readImage(store, record, destination, operation);
        const found = contentDigestOf(image, files);
        if (found !== (this.terms.pinned ?? record.content ?? found))
          throw new SnapshotIntegrityError(`The image ${ref} is not as it was pushed`, REPAIR_HINT);
        return intake.plan({ ...image, ref }, files);
      });
      return await withStoreLock(home, operation.signal, install);
    } finally {
      await intake.discard();
    }
  }
}

/** What the remote claims the content digest of an image to be. An older record lacks it, and then its archive is read. */
export async function claimedContent(store: Store, digest: string, options: OperationOptions): Promise<string | null> {
  const record = await readRecord(store, "images", digest);
  if (!record || record.content) return record?.content ?? null;
  await checkArchive(store, record);
  const { image, files } = await withArchive(store, record, () => readImage(store, record, async () => null, options));
  return contentDigestOf(image, files);
}

async function readImage(
  store: Store,
  { archive, digest }: RemoteImage,
  destination: ReceivePlan["destination"],
  options: OperationOptions,
): Promise<{ image: Image; files: ReadonlyMap<string, Received> }> {
  const plan: ReceivePlan = { phase: "loading", hashes: "none", destination, deltaBase: async () => null };
  const contents = contentsOf(await receive(store.download(archive), plan, options));
  const image = imagesOf(contents).find((each) => each.manifestDigest === digest);
  if (!image) throw new SnapshotIntegrityError(`The archive lacks the image ${digest}`, REPAIR_HINT);
  return { image, files: contents.imageFiles };
}
