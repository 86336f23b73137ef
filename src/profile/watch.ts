import type * as Attempts from "./attempts.js";
import type { Request } from "./request.js";
import type { EnsureOptions, EnsurePhase } from "./types.js";

export interface Watch {
  /** The caller's, with callbacks that also record the build. */
  readonly options: EnsureOptions;
  readonly onImage: (digest: string) => void;
  /** A build failed, and an older snapshot stands in for it. */
  readonly onStale: (error: Error) => void;
}

/** Records `work` from when it first pulls, waits, builds or fails. A cache hit loads and writes nothing. */
export async function watched<Result>(
  request: Request,
  options: EnsureOptions,
  work: (watch: Watch) => Promise<Result>,
): Promise<Result> {
  let recording: Promise<[Attempts.Recorder, typeof Attempts]> | undefined;
  const started = (): NonNullable<typeof recording> =>
    (recording ??= import("./attempts.js").then((module) => [new module.Recorder(request), module]));
  const note = (text: string): void => void started().then(([recorder]) => recorder.note(text));
  const onLog = (line: string): void => {
    note(`${line}\n`);
    options.onLog?.(line);
  };
  const onPhase = (event: EnsurePhase): void => {
    if (event.phase === "waiting_for_lock") note(`==> wait for the build by ${event.holder}\n`);
    if (event.phase === "building_snapshot") note("");
    options.onPhase?.(event);
  };
  const onImage = (digest: string): void => void recording?.then(([recorder]) => recorder.noteImage(digest));

  let failure: { error: unknown } | undefined;
  try {
    return await work({ options: { ...options, onLog, onPhase }, onImage, onStale: (error) => (failure = { error }) });
  } catch (error) {
    failure = { error };
    throw error;
  } finally {
    const cancelled = failure && options.signal?.aborted;
    if (recording || (failure && !cancelled)) {
      const [recorder, { problemOf }] = await started();
      if (cancelled) await recorder.finish("cancelled", null);
      else await recorder.finish(failure ? "failed" : "succeeded", failure ? problemOf(failure.error) : null);
    }
  }
}
