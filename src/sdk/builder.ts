import type { ArchiveOutput } from "../archive/types.js";
import type { Backend, CaptureSource, CreateRequest, SnapshotRecord } from "../backend/backend.js";
import type { CreateArchiveOpts, SnapshotArchive } from "../backend/local/create/types.js";
import { InvalidArgumentError } from "../errors.js";
import type { OperationOptions, Progress } from "../progress.js";
import { checkArgument, checkOptions } from "./options.js";
import type { Snapshot } from "./snapshot.js";
import { type SnapshotRef, targetOf, withBackend, withHome } from "./target.js";

export type { CreateArchiveOpts, SnapshotArchive };
export type GuestFlush = "auto" | "required" | "skip";

interface Settings extends Omit<CreateRequest, "name" | "source" | "labels" | "parent"> {
  readonly name?: string;
  readonly source?: CaptureSource;
  readonly parent?: SnapshotRef;
  readonly guestFlush?: GuestFlush;
}
type Switch = "force" | "recordIntegrity" | "exact" | "layered" | "resumable";
type Wrap = (backend: Backend, record: SnapshotRecord) => Snapshot;

/** Each setter changes the builder and returns it. */
export class SnapshotBuilder {
  #settings: Settings;
  #misused: string | undefined;
  readonly #labels = new Map<string, string>();
  readonly #wrap: Wrap;

  /** @internal */
  constructor(name: string | undefined, wrap: Wrap) {
    this.#settings = { name };
    this.#wrap = wrap;
  }

  /** Capture this sandbox, which must be stopped or crashed. */
  fromSandbox(sourceSandbox: string): this {
    return this.#with({ source: { kind: "sandbox", name: sourceSandbox } });
  }

  /** Capture a raw or qcow2 disk image. `image` is `REF@sha256:…`, or a `REF` that is in the image cache. */
  fromDisk(file: string, image: string): this {
    return this.#with({ source: { kind: "disk", file, image } });
  }

  /** Create it in `destDir`, outside the home's snapshots folder. */
  destDir(destDir: string): this {
    return this.#with({ destDir });
  }

  /** In generation 0.7, add it to this group, in place of the one that is named after it. */
  group(group: string): this {
    return this.#with({ group });
  }

  /** Write the format of this line of msb, in place of the home's. */
  msb(msb: "0.6" | "0.7"): this {
    return this.#with({ msb });
  }

  /**
   * Share the parent's layers, and write only what differs from them. It needs generation 0.7.
   * A file that was deleted since the parent stays in the shared layers, and travels with them.
   */
  layered(...none: []): this {
    return this.#switchOn("layered", none);
  }

  /** A later value for the same key wins. */
  label(key: string, value: string): this {
    this.#labels.set(key, value);
    return this;
  }

  /** Record this snapshot as the parent, in place of the one that the sandbox descends from. */
  parent(parent: SnapshotRef): this {
    return this.#with({ parent });
  }

  /** Replace a snapshot of the same name, unless it has children. */
  force(...none: []): this {
    return this.#switchOn("force", none);
  }

  /** Record the disk's Merkle root, for `verify()` to check. */
  recordIntegrity(...none: []): this {
    return this.#switchOn("recordIntegrity", none);
  }

  /** Copy the disk byte for byte, the remains of deleted files included. */
  exact(...none: []): this {
    return this.#switchOn("exact", none);
  }

  /** Ask for memory too. `create()` then rejects with `UnsupportedError`. */
  resumable(...none: []): this {
    return this.#switchOn("resumable", none);
  }

  /** The name that msb 0.7 has for `resumable()`. */
  full(...none: []): this {
    return this.resumable(...none);
  }

  /** For programs written for msb. Only a stopped sandbox is captured, so `required` rejects, as it does there. */
  guestFlush(guestFlush: GuestFlush): this {
    return this.#with({ guestFlush });
  }

  signal(signal: AbortSignal): this {
    return this.#with({ signal });
  }

  onProgress(onProgress: (progress: Progress) => void): this {
    return this.#with({ onProgress });
  }

  /** `signal` and `onProgress` may be given here too. */
  create(opts: OperationOptions = {}): Promise<Snapshot> {
    const request = this.#request(opts, () => checkOptions(opts, {}));
    return withBackend(async (backend) => this.#wrap(backend, await backend.create(request())));
  }

  /**
   * Capture straight into an archive, and install nothing. An existing archive is replaced only after `force()`.
   * `true` in place of the options asks for a plain tar, as in msb's SDK.
   */
  createArchive(out: ArchiveOutput, plainTarOrOpts: boolean | CreateArchiveOpts = {}): Promise<SnapshotArchive> {
    const opts = typeof plainTarOrOpts === "boolean" ? { plainTar: plainTarOrOpts } : plainTarOrOpts;
    const request = this.#request(opts, () => {
      checkArgument("The archive", out, "output");
      checkOptions(opts, { plainTar: "flag", level: "number", withImage: "flag" });
    });
    return withHome("capture into an archive", async (home) => {
      const { createArchive } = await import("../backend/local/create/archive.js");
      return createArchive(home, request(), out, opts);
    });
  }

  /** Takes the settings as they are now. They are checked when the request is asked for, so that a call rejects. */
  #request(opts: OperationOptions, checkCall: () => void): () => CreateRequest {
    const { source, parent, guestFlush, name, ...settings } = this.#settings;
    const [labels, misused] = [[...this.#labels], this.#misused];
    return () => {
      if (misused)
        throw new InvalidArgumentError(`${misused}() takes no argument`, "Call it to switch it on, or not at all.");
      checkCall();
      const { signal = settings.signal, onProgress = settings.onProgress } = opts;
      const { destDir, group, msb } = settings;
      checkOptions({ destDir, group, msb, signal, onProgress }, { destDir: "text", group: "text", msb: "text" });
      checkGuestFlush(guestFlush);
      for (const [key, value] of Object.entries(source ?? {})) checkArgument(`The source's ${key}`, value, "text");
      if (!source)
        throw new InvalidArgumentError("The snapshot has no source", "Call fromSandbox() or fromDisk() first.");
      const naming = name === undefined ? { name: `msb-${crypto.randomUUID().slice(0, 8)}`, unnamed: true } : { name };
      const target = parent === undefined ? undefined : targetOf(parent);
      return { ...settings, ...naming, signal, onProgress, source, labels, parent: target };
    };
  }

  /** `force(false)` must not force. */
  #switchOn(setting: Switch, given: readonly unknown[]): this {
    if (given.some((value) => value !== true)) this.#misused = setting;
    return this.#with({ [setting]: true });
  }

  #with(change: Partial<Settings>): this {
    this.#settings = { ...this.#settings, ...change };
    return this;
  }
}

function checkGuestFlush(policy: GuestFlush = "auto"): void {
  if (policy === "auto" || policy === "skip") return;
  throw new InvalidArgumentError(
    policy === "required"
      ? "A stopped guest cannot be made to flush its writes"
      : `${JSON.stringify(policy)} is not a guest flush policy`,
    "Give auto or skip.",
  );
}
