import { expect, test } from "vitest";
import { patchOf } from "../../../src/guestfs/patch.js";

function fileOf(text: string | Buffer) {
  const bytes = Buffer.from(text);
  const content = { size: bytes.length, read: async (target: Buffer) => void bytes.copy(target) };
  return { kind: "file", size: bytes.length, content: async () => content } as never;
}

const lines = (prefix: string, count: number) =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}\n`).join("");

test.each([
  ["binary", "a\0b"],
  ["binary", Buffer.from("caf\xe9", "latin1")],
  ["too_large", "a".repeat(2 ** 21 + 1)],
  ["too_large", lines("a", 100_000).split("\n").toReversed().join("\n")],
])("gives up on what is %s (%#)", async (kind, after) => {
  expect(await patchOf([fileOf(lines("a", 100_000)), fileOf(after)], true)).toEqual({ kind });
});

test("a long file that is new is one hunk", async () => {
  const hunks = [{ oldLines: 0, newLines: 50_000 }];
  expect(await patchOf([undefined, fileOf(lines("a", 50_000))], true)).toMatchObject({ kind: "text", hunks });
});
