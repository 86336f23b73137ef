// Real servers on loopback: Debian's redis-server, and the SeaweedFS that scripts/install-seaweedfs installs.
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import * as aws from "@aws-sdk/client-s3";
import pRetry from "p-retry";
import { onTestFinished, vi } from "vitest";
import { ROOT, tempDir } from "./home.js";
import { must, start } from "./process.js";
import type { TestRemote } from "./remotes.js";

const HOST = "127.0.0.1";
const PARTS = ["s3", "master", "volume", "filer"];
const READY = { retries: 600, minTimeout: 200, factor: 1 };
export const BUCKET = "snapshots";
export const S3_KEYS = { accessKeyId: "test-key-id-51c2", secretAccessKey: "test-secret-9d41e7" };
export const READ_ONLY_KEYS = { accessKeyId: "test-reader-id-07aa", secretAccessKey: "test-reader-secret-b3" };
export const REDIS_PASSWORD = "test-password-6e0b";

export async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, HOST));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

export async function startServer(command: string, args: string[], cwd: string, probe: () => Promise<unknown>) {
  const { child, done } = start(command, args, { cwd });
  const stop = async () => void (child.kill("SIGKILL"), await done);
  const died = done.then(({ stdout, stderr }) => Promise.reject(new Error(`${command} ended:\n${stdout}${stderr}`)));
  await Promise.race([pRetry(probe, READY), died]).catch((error) => stop().then(() => Promise.reject(error)));
  return { child, stop };
}

export async function startRedis() {
  const [port] = (await freePorts(1)).map(String);
  const command = async (...words: string[]) =>
    (await must("redis-cli", ["-h", HOST, "-p", port, ...words], { env: { REDISCLI_AUTH: REDIS_PASSWORD } })).trim();
  const args = ["--bind", HOST, "--port", port, "--requirepass", REDIS_PASSWORD, "--save", ""];
  const server = await startServer("redis-server", args, tempDir(), () => command("PING"));
  return { ...server, command, url: `redis://:${REDIS_PASSWORD}@${HOST}:${port}` };
}

/** Also points this process and its children at the server, and away from any other source of settings. */
export async function startS3() {
  const dir = tempDir();
  const ports = await freePorts(8);
  const endpoint = `http://${HOST}:${ports[0]}`;
  Object.assign(process.env, {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: S3_KEYS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: S3_KEYS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    AWS_CONFIG_FILE: join(dir, "absent"),
    AWS_SHARED_CREDENTIALS_FILE: join(dir, "absent"),
  });
  const identity = ({ accessKeyId, secretAccessKey }, actions) => ({
    name: accessKeyId,
    credentials: [{ accessKey: accessKeyId, secretKey: secretAccessKey }],
    actions,
  });
  const identities = [identity(S3_KEYS, ["Admin"]), identity(READ_ONLY_KEYS, ["Read", "List"])];
  writeFileSync(join(dir, "s3.json"), JSON.stringify({ identities }));
  const args = [
    `server -dir=. -ip=${HOST} -ip.bind=${HOST} -master.telemetry=false -master.volumeSizeLimitMB=1024`,
    "-volume.max=100 -volume.minFreeSpace=0 -filer.localSocket=filer.sock",
    "-s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock",
    ...PARTS.map((part, index) => `-${part}.port=${ports[2 * index]} -${part}.port.grpc=${ports[2 * index + 1]}`),
  ].flatMap((line) => line.split(" "));

  const client = new aws.S3Client({ endpoint, region: "us-east-1", credentials: S3_KEYS, forcePathStyle: true });
  const Bucket = BUCKET;
  const server = await startServer(join(ROOT, ".cache/seaweedfs/bin/weed"), args, dir, async () => {
    await client.send(new aws.CreateBucketCommand({ Bucket })).catch(() => {});
    await client.send(new aws.PutObjectCommand({ Bucket, Key: "ready", Body: Buffer.alloc(1 << 16) }));
  });

  let count = 0;
  const newRemote = (): TestRemote => {
    const Prefix = `team ${++count}/snapshots/`;
    const object = (key: string) => ({ Bucket, Key: Prefix + key });
    return {
      url: `s3://${Bucket}/${Prefix}`,
      async keys() {
        const { Contents = [] } = await client.send(new aws.ListObjectsV2Command({ Bucket, Prefix }));
        return Contents.map(({ Key }) => Key.slice(Prefix.length)).toSorted();
      },
      get: async (key) =>
        Buffer.from(await (await client.send(new aws.GetObjectCommand(object(key)))).Body.transformToByteArray()),
      put: (key, Body) => client.send(new aws.PutObjectCommand({ ...object(key), Body: Buffer.from(Body) })),
      remove: (key) => client.send(new aws.DeleteObjectCommand(object(key))),
    };
  };
  const openUploads = async () => (await client.send(new aws.ListMultipartUploadsCommand({ Bucket }))).Uploads ?? [];
  const stop = async () => {
    await server.stop();
    // It has no setting for where these go.
    PARTS.forEach((part, index) => rmSync(`/tmp/seaweedfs-${part}-grpc-${ports[2 * index + 1]}.sock`, { force: true }));
  };
  return { stop, endpoint, newRemote, openUploads };
}

/** `pass` sends the request on. With `cutAfter`, the connection breaks after that much of the answer. */
type Intercept = (request: IncomingMessage, response: ServerResponse, pass: (cutAfter?: number) => void) => unknown;

/** For the rest of this test, puts `intercept` between the S3 client and the server. */
export async function interceptS3(endpoint: string, intercept: Intercept) {
  const proxy = createHttpServer((incoming, response) =>
    intercept(incoming, response, (cutAfter = Infinity) => {
      const { method, headers, url } = incoming;
      const onward = request(endpoint + url, { method, headers, agent: false }, async (answer) => {
        response.writeHead(answer.statusCode, answer.headers);
        if (cutAfter === Infinity) return void answer.pipe(response);
        const body = Buffer.concat(await answer.toArray());
        if (body.length <= cutAfter) response.end(body);
        else response.write(body.subarray(0, cutAfter), () => response.socket.end());
      });
      incoming.on("error", () => onward.destroy()).pipe(onward.on("error", () => response.destroy()));
    }),
  );
  await once(proxy.listen(0, HOST), "listening");
  vi.stubEnv("AWS_ENDPOINT_URL", `http://${HOST}:${(proxy.address() as AddressInfo).port}`);
  onTestFinished(() => {
    vi.stubEnv("AWS_ENDPOINT_URL", endpoint);
    proxy.close().closeAllConnections();
  });
}
