import { inspect } from "node:util";
import { expect, test } from "vitest";
import { pruneSnapshots, Snapshot } from "../../../src/sdk/index.js";
import { inCallersWords } from "../../../src/wording.js";
import { makeSnapshot } from "../../support/disks.js";
import { cli } from "../../support/process.js";

test.each([
  ["restore base", "`msb restore SNAPSHOT --name NAME`"],
  ["snapshots", "Use `msbsnap list`."],
  ["rmi base", "Use `msbsnap remove`."],
  ["snapshot ls", "Leave that word out"],
  ["verfy", "Did you mean verify? See `msbsnap --help`."],
  ["prune --keep", "See `msbsnap prune --help`."],
  ["workspace show", "See `msbsnap workspace show --help`."],
])("%s is pointed the right way", async (line, advice) => {
  const { status, stderr } = await cli(line.split(" "));
  expect([status, stderr]).toEqual([2, expect.stringContaining(advice)]);
});

test.each(["save --json", "list --format json --nope", "nope --format=json"])("%s fails in JSON", async (line) => {
  const { status, stdout } = await cli(line.split(" "));
  expect([status, JSON.parse(stdout).error.code]).toEqual([2, "invalid_argument"]);
});

test("a mistyped name is answered with the near ones", async () => {
  for (const name of ["baseline", "unrelated"]) await makeSnapshot(name);
  expect((await cli(["inspect", "baselnie"])).stderr).toContain('Did you mean "baseline"?');
  expect((await cli(["inspect", "zzz"])).stderr).not.toContain("Did you mean");
});

test("a hint names flags on the command line, and options in a program", async () => {
  await makeSnapshot("s");
  expect((await cli(["prune"])).stderr).toContain("Give --keep-last, --keep-within");
  await expect(pruneSnapshots({})).rejects.toThrow("Give `keepLast`, `keepWithinMs`, `maxBytes` or `superseded`");
  await expect(makeSnapshot("s")).rejects.toMatchObject({ hint: expect.stringContaining("with `force`") });
  expect(inCallersWords("Use --no-verify, tar's --dereference, a--b or `msb pull --force x`.")).toBe(
    "Use `verify: false`, tar's --dereference, a--b or `msb pull --force x`.",
  );
});

test("a snapshot shows its facts when it is logged", async () => {
  const { digest } = await makeSnapshot("s");
  expect(inspect(await Snapshot.open("s"))).toMatch(new RegExp(`^Snapshot {\n  name: 's',\n  digest: '${digest}'`));
});
