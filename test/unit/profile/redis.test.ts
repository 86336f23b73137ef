import { once } from "node:events";
import { createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { Redis } from "../../../src/profile/cache/fleet/redis.js";

test.each([
  ["localhost", ["localhost"]],
  ["127.0.0.1", []],
])("rediss://%s sends the server names %j", async (host, expected) => {
  const names = [];
  // It has no certificate, so the handshake ends after the client's first message.
  const server = createServer({ SNICallback: (name, done) => done(null, void names.push(name)) }).listen(0, host);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  await expect(new Redis(`rediss://${host}:${server.address().port}`).get("key")).rejects.toThrow(/SSL|TLS/);
  expect(names).toEqual(expected);
});
