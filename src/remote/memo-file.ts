// The memo of the last large push to a remote. It only saves time, so no trouble with its file fails anything.
import { closeSync, fstatSync, openSync } from "node:fs";
import { join } from "node:path";
import { replaceFile } from "../os/staging.js";
import { type Memo, type Memos, NextMemo, readMemo } from "../pipeline/blocks/memo.js";

/** Fewer are hashed in a few milliseconds, and would take the place of a memo that saves more. */
const LEAVES_WORTH_KEEPING = 256;

/** The caller closes it in any case. */
export class MemoFile implements Memos {
  readonly earlier: Memo | null = null;
  readonly next: NextMemo = new NextMemo();
  readonly #path: string;
  readonly #fd: number | undefined;

  constructor(cache: string) {
    this.#path = join(cache, "memo-v1");
    try {
      this.#fd = openSync(this.#path, "r");
      this.earlier = readMemo(this.#fd, fstatSync(this.#fd).size);
    } catch {
      // Every block is hashed.
    }
  }

  async save(): Promise<void> {
    if (this.next.leaves >= LEAVES_WORTH_KEEPING) await replaceFile(this.#path, this.next.encode()).catch(() => {});
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
  }
}
