import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { checkRemovable } from "../../../src/os/refusals.js";
import * as stamp from "../../../src/os/stamp.js";
import { tempDir } from "../../support/home.js";

test.each(["", "layers"])("a folder that is removed just after %j in it was seen is not refused", (inner) => {
  const folder = join(tempDir(), "s");
  mkdirSync(join(folder, "layers"), { recursive: true });
  const { statOf } = stamp;
  const spy = vi.spyOn(stamp, "statOf").mockImplementation((path) => {
    const stats = statOf(path);
    if (path === join(folder, inner)) rmSync(folder, { recursive: true, force: true });
    return stats;
  });
  onTestFinished(() => spy.mockRestore());
  checkRemovable(folder);
  expect(existsSync(folder)).toBe(false);
});
