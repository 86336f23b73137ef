import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decodePath, encodePath } from "../../../src/guestfs/names.js";
import { encodeHeader } from "../../../src/guestfs/tar/header.js";

test("a path's text gives its bytes back", () => {
  const piece = fc.constantFrom("\\", "x", "5c", "e9", "/", "\xe9", "\xc3\xa9", "\xef\xbf\xbd", "a");
  const property = fc.property(fc.array(piece), (pieces) => {
    const bytes = Buffer.from(pieces.join(""), "latin1");
    expect(encodePath(decodePath(bytes))).toEqual(bytes);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("GNU tar reads names of every length, and numbers too large for their fields", () => {
  const names = Array.from({ length: 1100 }, (_, index) => "n".repeat(index + 1));
  const fields = { type: "0", mode: 0o644, uid: 4_000_000_000, gid: 2 ** 21, size: 0, mtime: -86_400 };
  const input = Buffer.concat([
    ...names.map((name) => encodeHeader({ ...fields, path: Buffer.from(name) })),
    Buffer.alloc(1024),
  ]);
  const listing = execFileSync("tar", ["-tv", "--utc", "--numeric-owner"], { input, encoding: "utf8" });
  const rows = listing
    .trimEnd()
    .split("\n")
    .map((line) => line.split(/ +/).slice(1).join(" "));
  expect(rows).toEqual(names.map((name) => `4000000000/2097152 0 1969-12-31 00:00 ${name}`));
});
