// The image of a pull. Which image that is, and under what tag, only a checked descriptor says.
import { checkCovered } from "../../../artifact/expect.js";
import { SnapshotIntegrityError, SnapshotNotFoundError } from "../../../errors.js";
import { contentDigestIn } from "../../../image/content-digest.js";
import { hasSoundFiles, ImageHealth, type ImageId } from "../../../image/health.js";
import { ImageIntake } from "../../../image/incoming.js";
import { mendVmdk } from "../../../image/vmdk.js";
import type { Home } from "../../../msb/home.js";
import type { OperationOptions } from "../../../progress.js";
import { RESEND_HINT } from "../../../remote/errors.js";
import type { Fetcher, ImageHolder } from "../../../remote/fetcher.js";
import { type RemoteRecord, withStandingRecord } from "../../../remote/look-up.js";
import type { Remote } from "../../../remote/remote.js";

export interface ImageTerms {
  /** The content digest that the expected digest pins. */
  readonly pinned: string | null;
  /** Whether an image that is not pinned may be installed. */
  readonly allowUnrecorded: boolean;
}

/** The step that installs it, under the store's lock, or else what the user should know of it. */
interface Fetched {
  readonly steps: Array<() => Promise<string>>;
  readonly notes: string[];
}

type ImageFetch = (options: OperationOptions) => Promise<Fetched>;

/** A plan that downloads nothing. */
export function noting(...notes: string[]): ImageFetch {
  return async () => ({ steps: [], notes });
}

/** The caller discards it in any case. */
export class ImagePull {
  readonly #intake: ImageIntake;

  constructor(
    private readonly home: Home,
    private readonly remote: Remote,
    private readonly fetcher: Fetcher,
    private readonly terms: ImageTerms,
    private readonly options: OperationOptions,
  ) {
    this.#intake = new ImageIntake(home, options);
  }

  /** Decides what to do, and refuses what has to be refused, before anything is downloaded. */
  async plan(record: RemoteRecord, id: ImageId): Promise<ImageFetch> {
    const health = new ImageHealth(this.home);
    const fault = await health.fault(id, this.options);
    const isNeeded = fault?.kind === "missing" || fault?.kind === "damaged";
    const holder = isNeeded ? await this.fetcher.findImage(record, id.manifestDigest) : null;
    if (holder) {
      if (this.terms.pinned === null) checkCovered([`the layers of image ${id.ref}`], this.terms);
      return (options) => this.#fetch(holder, record, id, options);
    }

    const cached = health.find(id);
    if (!cached) return noting(`its image ${id.ref} is neither here nor on the remote: get it before booting`);
    if (fault && !hasSoundFiles(fault)) return noting(`${fault.problem}. ${fault.hint}`);
    await mendVmdk(this.home, cached.image);
    const { pinned } = this.terms;
    if (pinned === null || pinned === (await contentDigestIn(this.home, cached, pinned, this.options))) return noting();
    return noting(`kept the cached image ${id.ref}, although the one that was pushed differs: one may be damaged`);
  }

  discard(): Promise<void> {
    return this.#intake.discard();
  }

  async #fetch(holder: ImageHolder, record: RemoteRecord, id: ImageId, options: OperationOptions): Promise<Fetched> {
    if (holder === record || !("layout" in holder))
      return { steps: [await this.#stage(holder, id, options)], notes: [] };
    // It comes with another snapshot, which may be repacked or removed meanwhile.
    const { remote } = this;
    const step = await withStandingRecord({ storage: remote.storage, noting: remote }, holder, async (other) =>
      other.layout === 2 && other.image ? this.#stage(other, id, options) : null,
    ).catch((error: unknown) => (error instanceof SnapshotNotFoundError ? null : Promise.reject(error)));
    return step ? { steps: [step], notes: [] } : (await this.plan(record, id))(options);
  }

  async #stage(holder: ImageHolder, { ref }: ImageId, options: OperationOptions): Promise<() => Promise<string>> {
    const destination = (file: string): Promise<string | null> => this.#intake.destination(file);
    const { image, files, content } = await this.fetcher.image(holder, destination, options);
    if (content !== (this.terms.pinned ?? content))
      throw new SnapshotIntegrityError(`The image ${ref} is not as it was pushed`, RESEND_HINT);
    return this.#intake.plan({ ...image, ref }, files);
  }
}
