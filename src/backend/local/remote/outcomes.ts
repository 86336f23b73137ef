import { explained, MsbsnapError } from "../../../errors.js";
import { RemoteError } from "../../../remote/errors.js";

export type Attempt<Result> = { readonly result: Result } | { readonly error: MsbsnapError };

/** One that fails stops no other, unless it is the server that failed: the rest then get its error without the wait. */
export async function attemptEach<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Map<Item, Attempt<Result>>> {
  const attempts = new Map<Item, Attempt<Result>>();
  let outage: RemoteError | undefined;
  for (const item of items) {
    try {
      attempts.set(item, outage ? { error: outage } : { result: await work(item) });
    } catch (thrown) {
      const error = explained(thrown);
      if (!(error instanceof MsbsnapError)) throw error;
      if (error instanceof RemoteError) outage = error;
      attempts.set(item, { error });
    }
  }
  return attempts;
}

export function resultOf<Result>(attempt: Attempt<Result>): Result {
  if ("error" in attempt) throw attempt.error;
  return attempt.result;
}
