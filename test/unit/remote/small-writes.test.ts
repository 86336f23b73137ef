import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SmallWrites } from "../../../src/remote/packs/small-writes.js";
import { noise } from "../../support/disks.js";
import { tempDir } from "../../support/home.js";

test("writes that are gathered from one reused buffer all reach their places", () => {
  const [path, content, reused] = [join(tempDir(), "file"), noise(3001 * 5000), Buffer.alloc(5000)];
  const fd = openSync(path, "wx");
  const writes = new SmallWrites();
  for (let turn = 0; turn < 3001; turn++) {
    const offset = ((turn * 7) % 3001) * 5000;
    content.copy(reused, 0, offset);
    writes.add({ fd, size: content.length, sharedFd: null, directFd: fd }, reused, offset);
  }
  writes.flush();
  closeSync(fd);
  expect(readFileSync(path).equals(content)).toBe(true);
});
