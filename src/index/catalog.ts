import { basename } from "node:path";
import { hasLabels } from "../artifact/descriptor.js";
import { conditionOf, type StoredSnapshot } from "../artifact/directory.js";

/** Lookups over the snapshots of one moment. Those in the home's own folder come first. */
export class Catalog {
  #byIdentity: Map<string, StoredSnapshot[]> | undefined;
  #byParent: Map<string, StoredSnapshot[]> | undefined;
  #byInode: Map<string, StoredSnapshot[]> | undefined;
  readonly #depths = new Map<Lineage, number>();
  readonly #dropped = new Set<string>();

  constructor(readonly all: readonly StoredSnapshot[]) {}

  /** Leaves a snapshot that has been removed out of later lookups by identity and by parent. */
  drop(path: string): void {
    this.#dropped.add(path);
  }

  /** By digest or 0.7 id, now or before a conversion. Sound copies come first. */
  withIdentity(identity: string): StoredSnapshot[] {
    this.#byIdentity ??= groupBy(this.all, identitiesOf);
    return this.#present(this.#byIdentity.get(identity)).toSorted(
      (a, b) => Number(Boolean(a.fault)) - Number(Boolean(b.fault)),
    );
  }

  withDigestPrefix(prefix: string): StoredSnapshot[] {
    return this.all.filter(({ descriptor }) => descriptor?.digest.startsWith(prefix));
  }

  /** A member of a group also answers to `group:member`, to `group:id`, and, if no snapshot has that name, to its own. */
  withName(name: string): StoredSnapshot[] {
    const exact = this.all.filter(
      ({ name: shown, group, path }) =>
        shown === name || (group && [group.member, basename(path)].some((own) => name === `${group.name}:${own}`)),
    );
    return exact.length > 0 ? exact : this.all.filter(({ group }) => group?.member === name);
  }

  /** What others hold too of a snapshot's space, and its part of a total that counts each file once, for its oldest holder. */
  spaceOf(snapshot: Pick<StoredSnapshot, "path" | "linked">): { sharedBytes: number; countedElsewhere: number } {
    const space = { sharedBytes: 0, countedElsewhere: 0 };
    for (const [inode, bytes] of Object.entries(snapshot.linked)) {
      this.#byInode ??= groupBy(this.all.toSorted(oldestFirst), ({ linked }) => Object.keys(linked));
      const [oldest, another] = this.#byInode.get(inode) ?? [];
      if (!another) continue;
      space.sharedBytes += bytes;
      if (oldest?.path !== snapshot.path) space.countedElsewhere += bytes;
    }
    return space;
  }

  withLabels(labels: Readonly<Record<string, string>>): StoredSnapshot[] {
    return this.all.filter(({ descriptor }) => hasLabels(descriptor?.labels ?? [], labels));
  }

  parentOf(child: Lineage): StoredSnapshot | undefined {
    const parent = parentIdentityOf(child);
    return parent === null ? undefined : this.withIdentity(parent)[0];
  }

  childrenOf(parent: Lineage): StoredSnapshot[] {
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
  get unreadable(): StoredSnapshot | undefined {
    return this.all.find(({ descriptor, fault }) => !descriptor && conditionOf(fault) === "unreadable");
  }

  #present(found: readonly StoredSnapshot[] = []): StoredSnapshot[] {
    return found.filter(({ path }) => !this.#dropped.has(path));
  }
}

export type Lineage = Pick<StoredSnapshot, "descriptor" | "facts">;

export function identitiesOf({ descriptor, facts: { origin } }: Lineage): string[] {
  return [...new Set([descriptor?.digest, descriptor?.id, origin?.digest, origin?.id])].filter(
    (identity) => identity !== undefined,
  );
}

/** A converted descriptor names no parent if that was absent then. It may have come since. */
export function parentIdentityOf({ descriptor, facts: { origin } }: Lineage): string | null {
  return descriptor?.parent ?? origin?.parent ?? null;
}

function oldestFirst(a: StoredSnapshot, b: StoredSnapshot): number {
  const [first, second] = [a.descriptor?.createdAt ?? "", b.descriptor?.createdAt ?? ""];
  return first < second ? -1 : Number(first > second);
}

function groupBy(
  all: readonly StoredSnapshot[],
  keysOf: (stored: StoredSnapshot) => Array<string | null>,
): Map<string, StoredSnapshot[]> {
  const groups = new Map<string, StoredSnapshot[]>();
  for (const stored of all) {
    for (const key of keysOf(stored)) {
      if (key !== null && !groups.get(key)?.push(stored)) groups.set(key, [stored]);
    }
  }
  return groups;
}
