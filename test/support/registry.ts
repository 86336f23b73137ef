// Debian's docker-registry on loopback, open or behind a password or a token server.
import { createHash, createPrivateKey, randomUUID, sign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { tempDir } from "./home.js";
import { must } from "./process.js";
import { freePorts, startServer } from "./servers.js";

export const LOGIN = { user: "tester", password: "test-password-3fa1", refreshToken: "test-refresh-77d0" };
export const BASIC = Buffer.from(`${LOGIN.user}:${LOGIN.password}`).toString("base64");

export async function listen(listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { host: `127.0.0.1:${server.address().port}`, stop: () => server.close().closeAllConnections() };
}

async function certificate(dir: string) {
  const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  await must("openssl", [...request.split(" "), "-keyout", key, "-out", cert]);
  return { cert, key };
}

const encoded = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");

/** Anyone may pull. Pushing takes the password or the refresh token. */
async function startTokenServer(dir: string) {
  const { cert, key } = await certificate(dir);
  const x5c = [new X509Certificate(readFileSync(cert)).raw.toString("base64")];
  const server = await listen(async (request, response) => {
    const form = new URLSearchParams(request.method === "POST" ? await text(request) : request.url.split("?")[1]);
    const secret = form.get("refresh_token") ?? request.headers.authorization;
    if (secret && ![LOGIN.refreshToken, `Basic ${BASIC}`].includes(secret)) return response.writeHead(401).end(secret);
    const access = form
      .getAll("scope")
      .flatMap((scopes) => scopes.split(" "))
      .map((scope) => scope.split(":"))
      .map(([type, name, actions]) => ({ type, name, actions: secret ? actions.split(",") : ["pull"] }));
    const now = Math.floor(Date.now() / 1000);
    const claims = { iss: "test", aud: form.get("service"), nbf: now - 60, exp: now + 600, jti: randomUUID(), access };
    const signed = `${encoded({ typ: "JWT", alg: "RS256", x5c })}.${encoded(claims)}`;
    const signature = sign("sha256", Buffer.from(signed), createPrivateKey(readFileSync(key))).toString("base64url");
    response.end(JSON.stringify({ [request.method === "POST" ? "access_token" : "token"]: `${signed}.${signature}` }));
  });
  const token = { realm: `http://${server.host}/token`, service: "registry", issuer: "test", rootcertbundle: cert };
  return { ...server, auth: { token } };
}

async function passwordFile(dir: string) {
  const path = join(dir, "htpasswd");
  await must("htpasswd", ["-cbB", "-C", "4", path, LOGIN.user, LOGIN.password]);
  return { htpasswd: { realm: "test", path } };
}

/** Also points this process and its children away from the user's own Docker configuration. */
export async function startRegistry(options: { auth?: "password" | "token"; deletes?: boolean; tls?: boolean } = {}) {
  const dir = tempDir();
  process.env.DOCKER_CONFIG = tempDir();
  const host = `127.0.0.1:${(await freePorts(1))[0]}`;
  const tokens = options.auth === "token" ? await startTokenServer(dir) : undefined;
  const tls = options.tls ? await certificate(tempDir()) : undefined;
  const config = join(dir, "config.json");
  const settings = {
    version: 0.1,
    log: { level: "error", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: dir }, delete: { enabled: options.deletes ?? true } },
    http: { addr: host, tls: tls && { certificate: tls.cert, key: tls.key } },
    auth: options.auth === "password" ? await passwordFile(dir) : tokens?.auth,
  };
  writeFileSync(config, JSON.stringify(settings));
  const server = await startServer("docker-registry", ["serve", config], dir, () => fetch(`http://${host}/`));
  let count = 0;
  return {
    host,
    certificate: tls?.cert,
    blobs: join(dir, "docker/registry/v2/blobs"),
    newRemote: () => `oci://${host}/team/snapshots-${++count}`,
    collectGarbage: () => must("docker-registry", ["garbage-collect", "--delete-untagged", config]),
    stop: async () => void (tokens?.stop(), await server.stop()),
  };
}

export function useDockerConfig(config: object) {
  writeFileSync(join(process.env.DOCKER_CONFIG, "config.json"), JSON.stringify(config));
}

export function blobOf(bytes: Buffer) {
  return { key: `blobs/${createHash("sha256").update(bytes).digest("hex")}`, size: bytes.length, bytes };
}
