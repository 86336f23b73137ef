// Finds a few snapshots at a cost that does not grow with the store. The index only says where to look:
// every answer is read from its folder, and on any doubt the whole store is scanned.
import { dirname } from "node:path";
import type { StoredSnapshot } from "../artifact/directory.js";
import { groupMembers } from "../artifact/group.js";
import type { Home } from "../msb/home.js";
import { paced } from "../pacer.js";
import { Catalog, identitiesOf } from "./catalog.js";
import { addedSince, isCrowded, readEvidence, takeMarks } from "./evidence.js";
import { FILED_DIGEST_LENGTH, keyOf, keysOf, pathsWith } from "./keys.js";
import { canonicalPath, isInStore, rememberedPaths } from "./outside.js";
import { loadCatalog, type Refresh } from "./refresh.js";
import { snapshotsAt, withoutText } from "./survey.js";
import { tableOf } from "./table.js";

interface Wanted {
  /** Ids, digests and the starts of digests. */
  readonly identities?: ReadonlyArray<string | null>;
  readonly name?: string;
  /** The children and the copies of these. */
  readonly relativesOf?: readonly StoredSnapshot[];
}

/** One operation's lookups. Between them they scan the store once at most. */
export class Lookup {
  #everything: Promise<Catalog> | undefined;

  constructor(
    private readonly home: Home,
    private readonly refresh: Refresh = "read",
  ) {}

  /** A catalog that holds all that is wanted, and answers nothing else fully. One that is not enough is the whole store's. */
  async find(wanted: Wanted, isEnough: (found: Catalog) => boolean = () => true): Promise<Catalog> {
    const indexed = this.#everything || !isCrowded(this.home) ? null : await fromIndex(this.home, wanted);
    return indexed && isEnough(indexed) ? indexed : (this.#everything ??= loadCatalog(this.home, this.refresh));
  }

  async withIdentity(identity: string): Promise<StoredSnapshot[]> {
    return (await this.find({ identities: [identity] })).withIdentity(identity);
  }
}

async function fromIndex(home: Home, { identities = [], name, relativesOf = [] }: Wanted): Promise<Catalog | null> {
  const given = identities.filter((identity) => identity !== null);
  if (given.some((identity) => identity.startsWith("sha256:") && identity.length < FILED_DIGEST_LENGTH)) return null;
  const theirs = relativesOf.flatMap(identitiesOf);
  const keys = new Set([
    ...[...given, ...theirs].map((identity) => keyOf("identity", identity)),
    ...theirs.map((identity) => keyOf("parent", identity)),
    ...(name === undefined ? [] : [keyOf("name", name)]),
  ]);
  const saved = tableOf(home).read((rows) => {
    const evidence = readEvidence(rows);
    return evidence && { evidence, paths: new Set([...keys].flatMap((key) => pathsWith(rows, key))) };
  });
  const added = saved && addedSince(saved.evidence, takeMarks(home));
  if (!saved || !added) return null;

  const found = new Map<string, StoredSnapshot>();
  let isStale = false;
  await paced(saved.paths, (path) => {
    const stored = withoutText(path);
    if (stored && keysOf(stored).some((key) => keys.has(key))) found.set(path, stored);
    else isStale = true;
  });
  if (isStale) return null;
  // A child that is copied in by hand most likely joins its parent's group.
  const groups = new Set(relativesOf.flatMap(({ group, path }) => (group ? dirname(path) : [])));
  const others = [
    ...saved.evidence.unvouched,
    ...rememberedPaths(home),
    ...added,
    ...[...groups].flatMap(groupMembers),
  ];
  await paced(new Set(others.map((path) => canonicalPath(home, path))), (folder) => {
    for (const stored of found.has(folder) ? [] : snapshotsAt(folder)) if (stored) found.set(stored.path, stored);
  });
  const all = [...found.keys()].toSorted().map((path) => found.get(path) as StoredSnapshot);
  return new Catalog([true, false].flatMap((inside) => all.filter(({ path }) => isInStore(home, path) === inside)));
}
