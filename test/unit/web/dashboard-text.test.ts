import { structuredPatch } from "diff";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ageText } from "../../../src/web/dashboard/age.js";
import { runsOf } from "../../../src/web/dashboard/diff-rows.js";
import { matcherOf } from "../../../src/web/dashboard/filter.js";
import { plainText } from "../../../src/web/dashboard/terminal-text.js";

const HOUR = 3_600_000;

test("an age is rounded down, and a future time says so", () => {
  const ages = [59_000, 1.9 * HOUR, 47 * HOUR, -5000, -50 * HOUR].map(ageText);
  expect(ages).toEqual(["just now", "1h ago", "1d ago", "just now", "in 2d"]);
});

test("the filter finds words, whole labels and the start of a hash, and nothing inside a hash", () => {
  const snapshot = {
    words: ["Web:v2", "pinned"],
    digest: `sha256:1234567db${"0".repeat(55)}`,
    imageRef: `node:22@sha256:${"db".repeat(32)}`,
    labels: [
      ["pr", "42"],
      ["hash", `abcdef1${"db".repeat(20)}`],
    ],
  };
  const found = (filter: string) => matcherOf(filter)(snapshot);
  for (const filter of [
    "",
    "web PINNED",
    "node:22",
    "pr=42",
    "pr=",
    "1234567",
    "sha256:12",
    snapshot.digest,
    "abcdef1",
  ])
    expect(found(filter), filter).toBe(true);
  for (const filter of ["db", "pr=4", "r=42", "web absent", "234567db", "123"])
    expect(found(filter), filter).toBe(false);
});

test("a log loses its terminal codes, and a redrawn line keeps its last state", () => {
  const log =
    "\x1b[1;32mok\x1b(B\x1b[m\r\n\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\n\x1b7 10%\r\x1b[2K100%\x1b8\x08\n\ta";
  expect(plainText(log)).toBe("ok\nlink\n100%\n\ta");
  const noisy = fc.string({ unit: fc.constantFrom(..."\x1b[]\\;1m\x07\r\n\x9ba") });
  fc.assert(
    fc.property(noisy, (text) => !/[^\P{Cc}\n]/u.test(plainText(text))),
    { seed: 1 },
  );
});

test("every row of a diff holds the line that has its number", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b ", "+", "\\", "\n", "\n"), maxLength: 60, size: "max" });
  const property = fc.property(text, text, (before, after) => {
    const runs = structuredPatch("", "", before, after, "", "", { context: Infinity }).hunks.flatMap(runsOf);
    if (before === after) return;
    for (const [side, whole] of Object.entries({ before, after })) {
      const lines = runs.flatMap((run) => run[side]);
      expect(lines.map(({ number }) => number)).toEqual(lines.map((_, index) => index + 1));
      expect(
        lines.map(({ parts, unended }) => parts.map((part) => part.text).join("") + (unended ? "" : "\n")).join(""),
      ).toBe(whole);
    }
  });
  fc.assert(property, { seed: 1 });
});
