import type { Backend, CaptureSource, CreateRequest, SnapshotRecord } from "../backend/backend.js";
import { InvalidArgumentError } from "../errors.js";
import type { Progress } from "../progress.js";
import { checkArgument, checkOptions } from "./options.js";
import type { Snapshot } from "./snapshot.js";
import { type SnapshotRef, targetOf, withBackend } from "./target.js";

type Settings = Omit<CreateRequest, "source" | "labels" | "parent"> & { source?: CaptureSource; parent?: SnapshotRef };
type Wrap = (backend: Backend, record: SnapshotRecord) => Snapshot;

/** Each setter changes the builder and returns it. */
export class SnapshotBuilder {
  #settings: Settings;
  #misused: string | undefined;
  readonly #labels = new Map<string, string>();
  readonly #wrap: Wrap;

  /** @internal */
  constructor(name: string, wrap: Wrap) {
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

  /** Create it as `destDir/<name>`, outside the home's snapshots folder. */
  destDir(destDir: string): this {
    return this.#with({ destDir });
  }

  /** A later value for the same key wins. */
  label(key: string, value: string): this {
    this.#labels.set(key, value);
    return this;
  }

  /** Record this snapshot as the parent, in place of the one that the sandbox was booted from. */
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

  signal(signal: AbortSignal): this {
    return this.#with({ signal });
  }

  onProgress(onProgress: (progress: Progress) => void): this {
    return this.#with({ onProgress });
  }

  /** `signal` and `onProgress` may be given here too. */
  create(opts: Pick<CreateRequest, "signal" | "onProgress"> = {}): Promise<Snapshot> {
    const { source, parent, ...settings } = this.#settings;
    const [labels, misused] = [[...this.#labels], this.#misused];
    return withBackend(async (backend) => {
      if (misused)
        throw new InvalidArgumentError(`${misused}() takes no argument`, "Call it to switch it on, or not at all.");
      checkOptions(opts, {});
      const { signal = settings.signal, onProgress = settings.onProgress } = opts;
      checkOptions({ destDir: settings.destDir, signal, onProgress }, { destDir: "text" });
      for (const [key, value] of Object.entries(source ?? {})) checkArgument(`The source's ${key}`, value, "text");
      if (!source)
        throw new InvalidArgumentError("The snapshot has no source", "Call fromSandbox() or fromDisk() first.");
      const request = {
        ...settings,
        signal,
        onProgress,
        source,
        labels,
        parent: parent === undefined ? undefined : targetOf(parent),
      };
      return this.#wrap(backend, await backend.create(request));
    });
  }

  /** `force(false)` must not force. */
  #switchOn(setting: "force" | "recordIntegrity" | "exact" | "resumable", given: readonly unknown[]): this {
    if (given.some((value) => value !== true)) this.#misused = setting;
    return this.#with({ [setting]: true });
  }

  #with(change: Partial<Settings>): this {
    this.#settings = { ...this.#settings, ...change };
    return this;
  }
}
