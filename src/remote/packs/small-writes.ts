// A write through the page cache waits for the file's lock, which each direct write holds until the device is done.
// Many of them in a row wait only once.
import { writeFully } from "../../os/write.js";
import type { Output } from "../../pipeline/write.js";

const ROOM = 2 << 20;

export class SmallWrites {
  readonly #waiting: Array<{ fd: number; bytes: Buffer; offset: number }> = [];
  #memory: Buffer | undefined;
  #used = 0;

  /** `bytes` may be reused once this returns. They are in the file only after `flush`. */
  add({ fd, directFd }: Output, bytes: Buffer, offset: number): void {
    if (directFd === null || bytes.length > ROOM) return writeFully(fd, bytes, offset);
    if (this.#used + bytes.length > ROOM) this.flush();
    const memory = (this.#memory ??= Buffer.allocUnsafeSlow(ROOM));
    this.#waiting.push({
      fd,
      bytes: memory.subarray(this.#used, (this.#used += bytes.copy(memory, this.#used))),
      offset,
    });
  }

  flush(): void {
    for (const { fd, bytes, offset } of this.#waiting.splice(0)) writeFully(fd, bytes, offset);
    this.#used = 0;
  }
}
