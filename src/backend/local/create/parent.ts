// Which snapshot a capture descends from.
import { statSync } from "node:fs";
import { join } from "node:path";
import type { SoundSnapshot, StoredSnapshot } from "../../../artifact/directory.js";
import { SNAPSHOT_ID } from "../../../artifact/file-names.js";
import { parentIdentityOf } from "../../../index/catalog.js";
import { Lookup } from "../../../index/lookup.js";
import { canonicalPath } from "../../../index/outside.js";
import type { Home } from "../../../msb/home.js";
import { bootedFrom, lastCapture, recordCapture } from "../../../msb/lineage.js";
import { statOf } from "../../../os/stamp.js";
import type { Source } from "./source.js";

export class Ancestry {
  /** Identities, nearest first. */
  readonly #known: readonly string[];

  /** `chosen` is the parent that the user named. */
  constructor(
    private readonly home: Home,
    private readonly source: Source,
    private readonly generation: "0.6" | "0.7",
    private readonly chosen: SoundSnapshot | null,
  ) {
    const { sandbox } = source;
    if (chosen) this.#known = [chosen.descriptor.digest];
    else if (!sandbox) this.#known = [];
    else
      this.#known = [generation === "0.7" ? lastCapture(sandbox) : null, bootedFrom(sandbox)].filter(
        (identity) => identity !== null,
      );
  }

  get isEmpty(): boolean {
    return this.#known.length === 0;
  }

  /** What the descriptor records. A snapshot that replaces its own parent takes that one's parent. */
  async parent(replaced: StoredSnapshot | null): Promise<string | null> {
    const { home, chosen, generation } = this;
    const [nearest] = this.#known;
    if (nearest === undefined) return null;
    // msb 0.7 records an id whether or not that snapshot is still here.
    const isRecordable = (identity: string): boolean => generation === "0.7" && SNAPSHOT_ID.test(identity);
    if (isRecordable(nearest) && !replaced) return nearest;

    const lookup = new Lookup(home, "update");
    const copies = [...(await lookup.withIdentity(nearest)), ...(chosen ? [chosen] : [])];
    const lasting = copies.find(
      (copy) => !replaced || canonicalPath(home, copy.path) !== canonicalPath(home, replaced.path),
    );
    const older = copies[0] && parentIdentityOf(copies[0]);
    const parent = (lasting ?? (older ? (await lookup.withIdentity(older))[0] : null))?.descriptor;
    if (parent) return generation === "0.7" ? parent.id : parent.digest;
    const absent = copies[0] ? copies[0].descriptor?.parent : nearest;
    return absent && isRecordable(absent) ? absent : null;
  }

  /** Makes a published snapshot the parent of the sandbox's next capture. A failure only gives a note: the snapshot is whole. */
  async advanceTo(id: string): Promise<string[]> {
    if (!this.source.sandbox || this.generation !== "0.7") return [];
    return recordCapture(this.source.sandbox, id).then(
      () => [],
      (error: Error) => [`the sandbox's next capture will not name this one as its parent: ${error.message}`],
    );
  }

  /** The nearest ancestor that has a disk here. Of several copies, the one that the sandbox was restored from. */
  async base(): Promise<StoredSnapshot | null> {
    const catalog = this.chosen || this.isEmpty ? null : await new Lookup(this.home).find({ identities: this.#known });
    const { dev, ino } = statSync(this.source.layers[0]?.path as string);
    for (const identity of this.#known) {
      const copies = (catalog?.withIdentity(identity) ?? [this.chosen as SoundSnapshot]).filter(
        ({ fault, descriptor }) => !fault && descriptor?.scope === "disk",
      );
      const linked = copies.find(({ path, descriptor }) => {
        const stats = statOf(join(path, descriptor?.layers[0]?.file as string));
        return stats?.dev === dev && stats.ino === ino;
      });
      if (copies[0]) return linked ?? copies[0];
    }
    return null;
  }
}
