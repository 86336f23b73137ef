import { clip, endOf, type Extent, firstEndingAfter } from "../disk/extents.js";
import type { Content, PlacedReader, Span } from "./node.js";

/** A run of a file's bytes, and where it lies. */
export interface StoredRun extends Extent {
  readonly disk: PlacedReader;
  readonly diskOffset: number;
}

/** The content that runs make up. Between them it reads as zeros, and they may reach past its end. */
export class RunContent implements Content {
  constructor(
    readonly size: number,
    private readonly runs: readonly StoredRun[],
  ) {}

  get stored(): Extent[] {
    return clip(this.runs, { offset: 0, length: this.size });
  }

  async read(target: Buffer, offset: number): Promise<void> {
    const { runs } = this;
    const end = offset + target.length;
    let at = offset;
    for (let index = firstEndingAfter(runs, at), run; (run = runs[index]) && run.offset < end; index++) {
      if (run.offset > at) target.fill(0, at - offset, (at = run.offset) - offset);
      const stop = Math.min(end, endOf(run));
      await run.disk.read(target.subarray(at - offset, stop - offset), run.diskOffset + at - run.offset);
      at = stop;
    }
    if (at < end) target.fill(0, at - offset);
  }

  spans(): Span[] | null {
    const spans: Span[] = [];
    for (const { offset, length, disk, diskOffset } of this.runs) {
      if (offset >= this.size) break;
      if (!disk.place) return null;
      disk.place({ offset: diskOffset, length: Math.min(length, this.size - offset) }, offset, spans);
    }
    return spans;
  }
}
