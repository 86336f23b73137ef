import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { tempDir } from "./home.js";
import { must } from "./process.js";

/** Serves `files` on loopback until the test ends. A child process trusts the server if it is given `env`. */
export async function serveHttps(files: Record<string, Buffer>) {
  const pem = join(tempDir(), "server.pem");
  const request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  await must("openssl", [...request.split(" "), "-keyout", `${pem}.key`, "-out", pem]);
  const server = createServer({ key: readFileSync(`${pem}.key`), cert: readFileSync(pem) }, ({ url }, response) => {
    response.writeHead(files[url] ? 200 : 404).end(files[url]);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return { origin: `https://127.0.0.1:${server.address().port}`, env: { NODE_EXTRA_CA_CERTS: pem } };
}
