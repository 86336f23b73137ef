import { join } from "node:path";
import { hexOf } from "../../../artifact/digest.js";
import { parseExpected } from "../../../artifact/expect.js";
import { checkNewName } from "../../../artifact/names.js";
import { InvalidArgumentError } from "../../../errors.js";
import type { Home } from "../../../msb/home.js";
import { withLock } from "../../../os/lock.js";
import { unlessDamaged } from "../../../remote/errors.js";
import { Fetcher } from "../../../remote/fetcher.js";
import { type Found, lookUp, type RemoteRecord, withStandingRecord } from "../../../remote/look-up.js";
import { dropOldPartials } from "../../../remote/partial.js";
import { type Remote, withRemote } from "../../../remote/remote.js";
import type { PullOptions } from "../../../remote/types.js";
import { generationFor } from "../../../store/destination.js";
import type { SnapshotRecord } from "../../backend.js";
import { Lineage } from "../remote/lineage.js";
import { type Attempt, attemptEach, resultOf } from "../remote/outcomes.js";
import { type PullNames, SnapshotPull } from "./snapshot.js";

export type Pulled = Attempt<SnapshotRecord> & { readonly target: string };

export async function pull(
  home: Home,
  location: string,
  reference: string,
  options: PullOptions,
): Promise<SnapshotRecord> {
  return resultOf((await pullEach(home, location, [reference], options))[0] as Pulled);
}

/** Every reference is found before any is fetched, and parents come first. The attempts are in the references' order. */
export function pullEach(
  home: Home,
  location: string,
  references: readonly string[],
  options: PullOptions,
): Promise<Pulled[]> {
  return withPuller(home, location, references.length === 1, options, async (puller, { storage }) => {
    const wanted = [];
    for (const target of references) {
      const found: Found = await lookUp(storage, target);
      const descriptor = references.length > 1 ? await unlessDamaged(puller.fetcher.descriptorOf(found.record)) : null;
      wanted.push({ target, descriptor, ...found });
    }
    const attempts = await attemptEach(
      new Lineage(wanted, ({ descriptor }) => descriptor).parentsFirst(),
      ({ record, name }) =>
        puller.pull(record, { pushed: name ?? record.name, asked: options.name ?? name, fallback: record.name }),
    );
    return wanted.map((each) => ({ target: each.target, ...(attempts.get(each) as Attempt<SnapshotRecord>) }));
  });
}

/** Each name becomes a snapshot, and one with no name stays without. Oldest first, so that each can lend to the next. */
export function pullAll(home: Home, location: string, options: PullOptions): Promise<Pulled[]> {
  return withPuller(home, location, false, options, async (puller, remote) => {
    const catalog = await (await import("../remote/list.js")).RemoteCatalog.read(remote, options);
    const rows = new Lineage(catalog.rows().toReversed(), ({ described }) => described.descriptor).parentsFirst();
    const attempts = await attemptEach(rows, async ({ described: { holding }, snapshot: { name } }) => {
      if (holding.fault) throw holding.fault;
      return puller.pull((holding.packed ?? holding.archived) as RemoteRecord, {
        pushed: name,
        asked: name,
        fallback: null,
      });
    });
    return [...attempts].map(([{ snapshot }, attempt]) => ({ target: snapshot.reference, ...attempt }));
  });
}

function withPuller<Result>(
  home: Home,
  location: string,
  isOne: boolean,
  options: PullOptions,
  work: (puller: Puller, remote: Remote) => Promise<Result>,
): Promise<Result> {
  return withRemote(home, location, options.signal, (remote) => {
    if (options.name !== undefined) checkNewName(options.name);
    parseExpected(options.expect);
    generationFor(home, options);
    if (!isOne && (options.name ?? options.expect) !== undefined)
      throw new InvalidArgumentError(
        "A name or an expected digest serves only one snapshot",
        "Pull them one at a time, or leave --name and --expect out.",
      );
    return work(new Puller(home, remote, options), remote);
  });
}

class Puller {
  readonly fetcher: Fetcher;
  readonly #folder: string;

  constructor(
    private readonly home: Home,
    private readonly remote: Remote,
    private readonly options: PullOptions,
  ) {
    this.#folder = join(home.state, "pulls");
    this.fetcher = new Fetcher(remote, join(this.#folder, "partial"), options);
  }

  async pull(first: RemoteRecord, names: PullNames): Promise<SnapshotRecord> {
    const { home, remote, fetcher, options } = this;
    await dropOldPartials(join(this.#folder, "partial"));
    // Callers in one home share one download. Lock files are never deleted, so there are only 256.
    const lock = join(this.#folder, `${hexOf(first.digest).slice(0, 2)}.lock`);
    const work = (): Promise<SnapshotRecord> =>
      withStandingRecord({ storage: remote.storage, noting: remote }, first, (record) =>
        new SnapshotPull(home, remote, fetcher, record, options).run(names),
      );
    const pulled = await withLock(lock, work, { signal: options.signal });
    await remote.markUsed();
    return pulled;
  }
}
