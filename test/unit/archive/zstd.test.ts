import { expect, test } from "vitest";
import { Encoder } from "../../../src/archive/zstd.js";
import { noise } from "../../support/disks.js";
import { decompress } from "../../support/zstd.js";

const content = Buffer.concat(Array.from({ length: 100 }, (_, n) => noise(100_000 + n, n % 7)));

function compressed(threads: number, piece: number) {
  const done = new AbortController();
  const parts: Buffer[] = [];
  const encoder = new Encoder({ level: null, threads }, (bytes) => parts.push(Buffer.from(bytes)), done.signal);
  for (let at = 0; at < content.length; at += piece) encoder.write(content.subarray(at, at + piece));
  encoder.end();
  done.abort();
  return Buffer.concat(parts);
}

test("the output is the same for any count of threads and any size of writes", () => {
  const first = compressed(1, 1 << 20);
  expect(decompress(first).equals(content)).toBe(true);
  expect(compressed(4, 77_777).equals(first)).toBe(true);
});

test("an encoder whose memory was freed throws", () => {
  const done = new AbortController();
  const encoder = new Encoder({ level: null, threads: 2 }, () => {}, done.signal);
  encoder.write(content);
  done.abort();
  expect(() => encoder.end()).toThrow("after its work was done");
});
