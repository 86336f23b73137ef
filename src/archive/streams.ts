import type { Readable, Writable } from "node:stream";

/**
 * Runs `work`, which reads or writes a caller's stream, and destroys the stream if that fails. Any other value is left alone.
 * Call it before the first `await`: an error that a stream emits with no listener ends the process.
 */
export async function owningStream<Result>(stream: unknown, work: () => Promise<Result>): Promise<Result> {
  if (!isNodeStream(stream)) return work();
  // The stream keeps its error, and gives it to whoever uses it next.
  stream.on("error", () => {});
  try {
    return await work();
  } catch (error) {
    // With the cause, so that the other end fails too and does not wait.
    stream.destroy(error as Error);
    throw error;
  }
}

function isNodeStream(value: unknown): value is Readable | Writable {
  const { on, destroy } = (value ?? {}) as Partial<Readable>;
  return typeof on === "function" && typeof destroy === "function";
}
