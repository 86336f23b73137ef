// How the SDK's calls get at a snapshot's files.
import type { PassThrough, Readable } from "node:stream";
import { InvalidArgumentError } from "../errors.js";
import type { Guest } from "../guestfs/overlay/guest.js";
import type { withGuest } from "../store/guest.js";
import type { OpenSnapshot } from "../store/open.js";
import { type SnapshotRef, withLocalTarget } from "./target.js";

/** @internal */
export function withGuestOf<Result>(
  operation: string,
  snapshot: SnapshotRef,
  signal: AbortSignal | undefined,
  use: (guest: Guest, snapshot: OpenSnapshot) => Promise<Result>,
  images?: Parameters<typeof withGuest>[4],
): Promise<Result> {
  return withLocalTarget(operation, snapshot, async (home, target) =>
    (await import("../store/guest.js")).withGuest(home, target, signal, use, images),
  );
}

/** Sends a source down the stream, and resolves once all of it has gone. */
type Send<Item> = (source: AsyncIterable<Item>) => Promise<void>;

/**
 * @internal Gives the stream as soon as `work` calls `send`, so that whatever `work` holds open stays so while it is read.
 * The stream ends only once `work` has, which is when the disk is known not to have changed.
 */
export function streamOf<Item>(
  work: (send: Send<Item>) => Promise<void>,
  { signal, objectMode }: { signal?: AbortSignal; objectMode?: boolean },
): Promise<Readable> {
  const streams = process.getBuiltinModule("node:stream");
  return new Promise((found, failed) => {
    let stream: PassThrough | undefined;
    // A reader that has paused would never let the copy notice.
    const abort = (): void => void stream?.destroy(signal?.reason);
    signal?.addEventListener("abort", abort);
    work(async (source) => {
      signal?.throwIfAborted();
      stream = new streams.PassThrough(objectMode ? { objectMode, highWaterMark: 1 } : {});
      found(stream);
      // A failure of the source goes up through `work`, which may know better what to call it.
      let failure: { error: unknown } | undefined;
      async function* guarded(): AsyncGenerator<Item> {
        try {
          yield* source;
        } catch (error) {
          failure = { error };
        }
      }
      await streams.promises.pipeline(guarded(), stream, { end: false });
      if (failure) throw failure.error;
    })
      .then(
        () => stream?.end(),
        (error: Error) => (stream ? stream.destroy(error) : failed(error)),
      )
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

/** @internal The items of the batches that `work` sends, one at a time. */
export async function* itemsOf<Item>(
  work: (send: Send<readonly Item[]>) => Promise<void>,
  signal?: AbortSignal,
): AsyncGenerator<Item> {
  for await (const batch of await streamOf(work, { signal, objectMode: true }))
    for (const item of batch as Item[]) yield item;
}

/** @internal */
export function checkPath(path: string): void {
  if (typeof path !== "string" || path === "")
    throw new InvalidArgumentError("No path was given", "Name a path as the guest sees it, such as /etc/hosts.");
}
