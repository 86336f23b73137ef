import { conditionOf, type Summary } from "../artifact/directory.js";
import { hasLabels } from "../artifact/descriptor.js";

/** Lookups over the snapshots of one moment. Those in the home's own folder come first. */
export class Catalog {
  #byIdentity: Map<string, Summary[]> | undefined;
  #byParent: Map<string, Summary[]> | undefined;
  readonly #depths = new Map<Lineage, number>();
  readonly #dropped = new Set<string>();

  constructor(readonly all: readonly Summary[]) {}

  /** Leaves a snapshot that has been removed out of later lookups by identity and by parent. */
  drop(path: string): void {
    this.#dropped.add(path);
  }

  /** By digest or 0.7 id, now or before a conversion. Sound copies come first. */
  withIdentity(identity: string): Summary[] {
    this.#byIdentity ??= groupBy(this.all, identitiesOf);
    return this.#present(this.#byIdentity.get(identity)).toSorted(
      (a, b) => Number(Boolean(a.fault)) - Number(Boolean(b.fault)),
    );
  }

  withDigestPrefix(prefix: string): Summary[] {
    return this.all.filter(({ descriptor }) => descriptor?.digest.startsWith(prefix));
  }

  /** A member of a group also answers to `group:id`, and, if no snapshot has that name, to its bare name. */
  withName(name: string): Summary[] {
    const exact = this.all.filter(
      (each) => each.name === name || (name.includes(":snap_") && each.path.endsWith(`/${name.replace(":", "/")}`)),
    );
    return exact.length > 0
      ? exact
      : this.all.filter((each) => each.descriptor?.generation === "0.7" && each.name?.endsWith(`:${name}`));
  }

  withLabels(labels: Readonly<Record<string, string>>): Summary[] {
    return this.all.filter(({ descriptor }) => hasLabels(descriptor?.labels ?? [], labels));
  }

  parentOf(child: Lineage): Summary | undefined {
    const parent = parentIdentityOf(child);
    return parent === null ? undefined : this.withIdentity(parent)[0];
  }

  childrenOf(parent: Lineage): Summary[] {
    const byParent = (this.#byParent ??= groupBy(this.all, (each) => [parentIdentityOf(each)]));
    return identitiesOf(parent).flatMap((identity) => this.#present(byParent.get(identity)));
  }

  /** How many of its ancestors are here. */
  depthOf(snapshot: Lineage): number {
    // A set, since ids of msb 0.7 are not hashes and can form a loop.
    const line = new Set([snapshot]);
    for (const link of line) if (!this.#depths.has(link)) line.add(this.parentOf(link) ?? link);
    let depth = -1;
    for (const link of [...line].toReversed()) this.#depths.set(link, (depth = this.#depths.get(link) ?? depth + 1));
    return depth;
  }

  /** What keeps a search from being complete: a snapshot that may be the wanted one, if only it could be read. */
  get unreadable(): Summary | undefined {
    return this.all.find(({ descriptor, fault }) => !descriptor && conditionOf(fault) === "unreadable");
  }

  #present(found: readonly Summary[] = []): Summary[] {
    return found.filter(({ path }) => !this.#dropped.has(path));
  }
}

export type Lineage = Pick<Summary, "descriptor" | "origin">;

export function identitiesOf({ descriptor, origin }: Lineage): string[] {
  return [...new Set([descriptor?.digest, descriptor?.id, origin?.digest, origin?.id])].filter(
    (identity) => identity !== undefined,
  );
}

/** A converted descriptor names no parent if that was absent then. It may have come since. */
export function parentIdentityOf({ descriptor, origin }: Lineage): string | null {
  return descriptor?.parent ?? origin?.parent ?? null;
}

function groupBy(all: readonly Summary[], keysOf: (summary: Summary) => Array<string | null>): Map<string, Summary[]> {
  const groups = new Map<string, Summary[]>();
  for (const summary of all) {
    for (const key of keysOf(summary)) {
      if (key !== null && !groups.get(key)?.push(summary)) groups.set(key, [summary]);
    }
  }
  return groups;
}
