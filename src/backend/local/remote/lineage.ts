import type { Descriptor } from "../../../artifact/descriptor.js";

type Related = Pick<Descriptor, "digest" | "id" | "parent">;

/** Who descends from whom among some snapshots. */
export class Lineage<Item> {
  readonly #byIdentity = new Map<string | null | undefined, Item>();

  constructor(
    private readonly items: readonly Item[],
    private readonly descriptorOf: (item: Item) => Related | null,
  ) {
    for (const item of items) {
      const descriptor = descriptorOf(item);
      if (descriptor) this.#byIdentity.set(descriptor.id, item).set(descriptor.digest, item);
    }
  }

  parentOf(item: Item): Item | undefined {
    return this.#byIdentity.get(this.descriptorOf(item)?.parent);
  }

  /** Otherwise in their own order. */
  parentsFirst(): Item[] {
    const depths = new Map(this.items.map((item) => [item, this.#depthOf(item)]));
    return this.items.toSorted((a, b) => (depths.get(a) as number) - (depths.get(b) as number));
  }

  #depthOf(item: Item): number {
    // A set, since ids of msb 0.7 are not hashes and can form a loop.
    const line = new Set([item]);
    for (const link of line) line.add(this.parentOf(link) ?? link);
    return line.size;
  }
}
