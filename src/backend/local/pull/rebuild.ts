// Makes the disk that a delta applies to, without installing the ancestors that it comes from.
import { contentsOf } from "../../../archive/contents.js";
import { receive, type ReceivePlan } from "../../../archive/receive.js";
import { openDeltaBase } from "../load/bases.js";
import type { Disk } from "../../../disk/disk.js";
import { withSources } from "../../../disk/source-file.js";
import { withStaging } from "../../../os/staging.js";
import { SnapshotIntegrityError } from "../../../errors.js";
import type { Home } from "../../../msb/home.js";
import type { OperationOptions } from "../../../progress.js";
import { type RemoteSnapshot, REPAIR_HINT, withArchive } from "../../../remote/layout.js";
import type { Store } from "../../../remote/storage/storage.js";

/** `chain` has the oldest first. If it is empty, `work` gets no disk. */
export function withRebuilt<Result>(
  home: Home,
  store: Store,
  chain: readonly RemoteSnapshot[],
  options: OperationOptions,
  work: (disk: Disk | undefined) => Promise<Result>,
): Promise<Result> {
  if (chain.length === 0) return work(undefined);
  return withStaging(home.snapshots, (staging) =>
    withSources(async (sources) => {
      let disk: Disk | undefined;
      const plan: ReceivePlan = {
        phase: "loading",
        hashes: "none",
        destination: async (kind) => (kind === "image-object" ? null : staging.newPath()),
        deltaBase: async (delta) => disk ?? openDeltaBase(home, delta, sources, options),
      };
      for (const link of chain) {
        disk = await withArchive(store, link, async () => {
          const { snapshots } = contentsOf(await receive(store.download(link.archive), plan, options));
          const file = snapshots.at(-1)?.layers[0]?.member?.file;
          if (!file) throw new SnapshotIntegrityError("The archive holds no disk", REPAIR_HINT);
          return sources.open(file, options.signal);
        });
      }
      return work(disk);
    }),
  );
}
