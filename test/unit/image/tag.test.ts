import { expect, test } from "vitest";
import { checkedTag, defaultTag } from "../../../src/image/oci/tag.js";

test.each([
  ["app", "app:latest"],
  ["team/app_x:V1.0", "team/app_x:V1.0"],
  ["my--host.a:5000/app", "my--host.a:5000/app:latest"],
  ["a".repeat(237), `${"a".repeat(237)}:latest`],
  ["host:5000/a--b", "host:5000/a--b:latest"],
  ["Registry.example.com/app:1", "Registry.example.com/app:1"],
])("%s names the image %s", (given, tag) => expect(checkedTag(given)).toBe(tag));

test.each(["App", "app:", "app:-1", "a//b", "a b", "app\n", `app@sha256:${"0".repeat(64)}`, "a".repeat(256)])(
  "%j is no name for an image",
  (given) => expect(() => checkedTag(given)).toThrow("is not a name for an image"),
);

test.each(["-a.com/app", "a-.com/app", "a.-com/app", "host-:5000/app", "a".repeat(238)])(
  "%j is refused, as Docker would refuse the archive",
  (given) => expect(() => checkedTag(given)).toThrow("is not a name for an image"),
);

test.each([
  ["Ubuntu", "localhost/ubuntu:latest"],
  ["team:Monday", "localhost/team:Monday"],
  ["ends-", "localhost/snapshot:abababababab"],
  [null, "localhost/snapshot:abababababab"],
])("the snapshot %s becomes %s", (name, tag) => expect(defaultTag(name, `sha256:${"ab".repeat(32)}`)).toBe(tag));
