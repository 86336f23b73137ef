import type { Backend, CaptureSource, CreateRequest, SnapshotRecord } from "../backend/backend.js";
import { InvalidArgumentError } from "../errors.js";
import type { Progress } from "../progress.js";
import type { Snapshot } from "./snapshot.js";
import { type SnapshotRef, targetOf, withBackend } from "./target.js";

type Settings = Omit<CreateRequest, "source" | "labels" | "parent"> & { source?: CaptureSource; parent?: SnapshotRef };
type Wrap = (backend: Backend, record: SnapshotRecord) => Snapshot;

/** Each setter changes the builder and returns it. */
export class SnapshotBuilder {
  #settings: Settings;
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

  /** Capture a raw disk file. `image` is `REF@sha256:…`, or a `REF` that is in the image cache. */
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
  force(): this {
    return this.#with({ force: true });
  }

  /** Record the disk's Merkle root, for `verify()` to check. */
  recordIntegrity(): this {
    return this.#with({ recordIntegrity: true });
  }

  /** Copy the disk byte for byte, the remains of deleted files included. */
  exact(): this {
    return this.#with({ exact: true });
  }

  /** Ask for memory too. `create()` then rejects with `UnsupportedError`. */
  resumable(): this {
    return this.#with({ resumable: true });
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
    const { signal = settings.signal, onProgress = settings.onProgress } = opts;
    const labels = [...this.#labels];
    return withBackend(async (backend) => {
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

  #with(change: Partial<Settings>): this {
    this.#settings = { ...this.#settings, ...change };
    return this;
  }
}
