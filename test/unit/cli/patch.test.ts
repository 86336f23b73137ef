import { expect, test } from "vitest";
import { patchText } from "../../../src/cli/patch.js";

test.each([
  ["/caf\\xe9", '"a/caf\\351"'],
  ["/a\\x5cxff", '"a/a\\134xff"'],
  ["/a\\\\xff", '"a/a\\\\\\377"'],
  ["/a\\b", '"a/a\\\\b"'],
])("names the bytes of %j as patch reads them, and leaves the lines alone", (path, name) => {
  const entry = { type: "file", mode: 0o644, uid: 0, gid: 0 };
  const hunks = [{ oldStart: 1, oldLines: 1, newStart: 1, newLines: 1, lines: ["-a", "+\\\\xff"] }];
  const text = patchText({ path, before: entry, after: entry, patch: { kind: "text", hunks } } as never, "");
  expect(text).toBe(`--- ${name}\n+++ ${name.replace("a", "b")}\n@@ -1,1 +1,1 @@\n-a\n+\\\\xff\n`);
});
