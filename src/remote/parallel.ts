/** Small requests in flight at once. */
export const REQUESTS = 32;

/** Maps `width` items at a time. After a failure it starts no more, and waits for the rest, which may hold open files. */
export async function inParallel<Item, Result>(
  items: Iterable<Item>,
  width: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const [queue, results, failures]: [Iterator<Item>, Result[], unknown[]] = [items[Symbol.iterator](), [], []];
  let count = 0;
  const drain = async (): Promise<void> => {
    for (let next = queue.next(); !next.done && failures.length === 0; next = queue.next()) {
      const index = count++;
      results[index] = await work(next.value);
    }
  };
  await Promise.all(Array.from({ length: width }, () => drain().catch((error: unknown) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
  return results;
}
