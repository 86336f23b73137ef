import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { ProgressJson } from "../contract.js";
import { requestWithProgress, request } from "./api.js";

const REMEMBERED_ANSWERS = 16;

/** At most one of `data` and `error` is there: what was true before a failed reload may no longer be. */
export interface Loaded<Data> {
  readonly data?: Data;
  readonly error?: Error;
  readonly progress?: ProgressJson;
  /** Loads it again, and keeps the last answer meanwhile. */
  readonly reload: () => Promise<void>;
}

type Loader<Data> = (signal: AbortSignal, onProgress: (progress: ProgressJson) => void) => Promise<Data>;
type Answer<Data> = Omit<Loaded<Data>, "reload">;

/** Runs `load` for each new `key`, unless the data is `known`, and aborts it once its answer is no longer wanted. */
export function useLoad<Data>(key: string, load: Loader<Data>, known?: Data): Loaded<Data> {
  const [state, setState] = useState<Answer<Data> & { key: string }>();
  const { reload, stop } = useMemo(() => {
    let running: AbortController | undefined;
    return {
      stop: () => running?.abort(),
      async reload() {
        running?.abort();
        const { signal } = (running = new AbortController());
        const show = (answer: Answer<Data>): void => void (signal.aborted || setState({ key, ...answer }));
        await load(signal, (progress) => show({ progress })).then(
          (data) => show({ data }),
          (error: Error) => show({ error }),
        );
      },
    };
  }, [key]);
  useLayoutEffect(() => {
    if (known === undefined) void reload();
    else setState({ key, data: known });
    return stop;
  }, [key]);
  return { ...(state?.key === key ? state : { data: known }), reload };
}

/** For what can change. It is read again when the window gets the focus, since the user may have been to a terminal. */
export function useLive<Data>(path: string): Loaded<Data> {
  const loaded = useLoad(path, (signal) => request<Data>(path, { signal }));
  useLayoutEffect(() => {
    addEventListener("focus", loaded.reload);
    return () => removeEventListener("focus", loaded.reload);
  }, [path]);
  return loaded;
}

const remembered = new Map<string, unknown>();

/** For what is inside a snapshot. That never changes, so going Back reads no disk again. */
export function useContents<Data>(path: string, { withProgress = false } = {}): Loaded<Data> {
  const load: Loader<Data> = async (signal, onProgress) => {
    const data = await (withProgress ? requestWithProgress<Data> : request<Data>)(path, { signal }, onProgress);
    remembered.set(path, data);
    for (const old of [...remembered.keys()].slice(0, -REMEMBERED_ANSWERS)) remembered.delete(old);
    return data;
  };
  const known = remembered.get(path) as Data | undefined;
  // The order of the map is that of use.
  if (remembered.delete(path)) remembered.set(path, known);
  return useLoad(path, load, known);
}

/** Loads again a while after each answer, even a failure, as long as the page can be seen. */
export function usePolling({ data, error, reload }: Loaded<unknown>, intervalMs: number): void {
  useEffect(() => {
    if (!data && !error) return undefined;
    const timer = setInterval(() => {
      if (document.hidden) return;
      clearInterval(timer);
      void reload();
    }, intervalMs);
    return () => clearInterval(timer);
  }, [data, error, intervalMs]);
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
