import { useEffect, useMemo, useState } from "preact/hooks";
import type { ProgressJson } from "../contract.js";

export interface Loaded<Data> {
  readonly data?: Data;
  readonly error?: Error;
  readonly progress?: ProgressJson;
  /** Loads it again, and keeps `data` meanwhile. */
  readonly reload: () => void;
}

type Loader<Data> = (signal: AbortSignal, onProgress: (progress: ProgressJson) => void) => Promise<Data>;

/** Runs `load` for each new `key`, and aborts it once its answer is no longer wanted. */
export function useLoad<Data>(key: string, load: Loader<Data>): Loaded<Data> {
  const [state, setState] = useState<Omit<Loaded<Data>, "reload"> & { key: string }>({ key });
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    const update = (change: Partial<Loaded<Data>>): void => {
      if (!controller.signal.aborted) setState((old) => ({ ...(old.key === key && old), key, ...change }));
    };
    update({ error: undefined, progress: undefined });
    load(controller.signal, (progress) => update({ progress })).then(
      (data) => update({ data }),
      (error: Error) => update({ error }),
    );
    return () => controller.abort();
  }, [key, attempt]);
  const reload = useMemo(() => () => setAttempt((count) => count + 1), []);
  return { ...(state.key === key && state), reload };
}

/** The user may have been to a terminal. */
export function useReloadOnReturn({ reload }: Loaded<unknown>): void {
  useEffect(() => {
    addEventListener("focus", reload);
    return () => removeEventListener("focus", reload);
  }, []);
}

export interface Action {
  readonly busy: boolean;
  readonly error?: Error;
  /** Does nothing while an earlier call is under way. */
  readonly run: (work: () => Promise<unknown>) => void;
}

export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  return {
    ...state,
    run(work) {
      if (state.busy) return;
      setState({ busy: true });
      work().then(
        () => setState({ busy: false }),
        (error: Error) => setState({ busy: false, error }),
      );
    },
  };
}
