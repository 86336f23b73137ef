import { checkNewName } from "../../../artifact/names.js";
import { withSources } from "../../../disk/source-file.js";
import { InvalidArgumentError } from "../../../errors.js";
import type { Home } from "../../../msb/home.js";
import { settleBlockKey } from "../../../remote/block-key.js";
import { withRemote } from "../../../remote/remote.js";
import { Stock } from "../../../remote/stock.js";
import type { PushOptions, PushResult } from "../../../remote/types.js";
import { openSnapshot } from "../../../store/open.js";
import { outgoing } from "../../../store/outgoing.js";
import { resolveSound } from "../../../store/resolve.js";
import type { Target } from "../../backend.js";
import { Lineage } from "../remote/lineage.js";
import { type Attempt, attemptEach, resultOf } from "../remote/outcomes.js";
import { SnapshotPush } from "./snapshot.js";

export async function push(home: Home, target: Target, location: string, options: PushOptions): Promise<PushResult> {
  return resultOf((await pushEach(home, [target], location, options))[0] as Attempt<PushResult>);
}

/** Every target is found before any is sent, and parents go first. The attempts are in the targets' order. */
export function pushEach(
  home: Home,
  targets: readonly Target[],
  location: string,
  options: PushOptions,
): Promise<Array<Attempt<PushResult>>> {
  return withRemote(home, location, options.signal, async (remote) => {
    if (options.name !== undefined) checkNewName(options.name);
    if (options.name !== undefined && targets.length > 1)
      throw new InvalidArgumentError(
        "One name cannot serve several snapshots",
        "Push them one at a time, or leave --name out.",
      );
    if (!options.create) remote.checkMounted();
    const snapshots = [];
    for (const target of targets) snapshots.push({ ...(await resolveSound(home, target)) });

    let key: Promise<string> | undefined;
    const shared = {
      home,
      remote,
      stock: new Stock(remote, options.signal),
      blockKey: () => (key ??= settleBlockKey(remote.storage)),
    };
    const attempts = await attemptEach(
      new Lineage(snapshots, ({ descriptor }) => descriptor).parentsFirst(),
      (snapshot) =>
        withSources(async (sources) => {
          const leaving = await outgoing(await openSnapshot(home, snapshot, sources, options.signal), null, options);
          const result = await new SnapshotPush(shared, leaving, sources, options).run();
          await remote.markUsed();
          return result;
        }),
    );
    return snapshots.map((snapshot) => attempts.get(snapshot) as Attempt<PushResult>);
  });
}
