import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { abandonedDebts, readMark, recordDebt } from "../../../src/index/msb-backlog.js";
import { currentSettings } from "../../../src/msb/home.js";
import { fixture } from "../../support/home.js";

function takeOver(paid: boolean) {
  const debts = abandonedDebts(currentSettings().home);
  for (const debt of debts) debt.close(paid);
  return debts.map(({ paths }) => paths);
}

test("files of version 1 are read, and a debt that cannot be read may be for any path", () => {
  const { home } = currentSettings();
  const debt = join(home.state, "msb-index/owed/a.json");
  cpSync(fixture("msb-index-debt-v1.json"), debt);
  cpSync(fixture("msb-index-mark-v1.json"), join(home.state, "msb-index/in-step.json"));
  expect(readMark(home)?.copies).toEqual(["/home/me/.microsandbox/snapshots/copy"]);
  expect(takeOver(false)).toEqual([["/home/me/.microsandbox/snapshots/base"]]);
  writeFileSync(debt, '{"version":2}');
  expect(takeOver(true)).toEqual([null]);
});

test("a debt is taken over only once its holder has let go, and until it is paid", () => {
  const debt = recordDebt(currentSettings().home, ["/a"]);
  expect(takeOver(true)).toEqual([]);
  debt.close(false);
  expect(takeOver(true)).toEqual([["/a"]]);
  expect(takeOver(true)).toEqual([]);
});
