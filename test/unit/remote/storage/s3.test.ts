// Against small servers that do as other providers' are reported to.
import { createHash } from "node:crypto";
import dns from "node:dns";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { HeadObjectCommand } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test, vi } from "vitest";
import { newClient } from "../../../../src/remote/storage/s3/client.js";
import { tempDir } from "../../../support/home.js";
import { listen } from "../../../support/registry.js";
import { listed, using } from "../../../support/storages.js";

vi.mock("../../../../src/remote/storage/timeouts.js", () => ({
  CONNECT_MS: 5000,
  SILENCE_MS: 1500,
  FIRST_PAUSE_MS: 5,
}));

const REMOTE = "s3://bucket/prefix";
const refuse = (response, status: number, code: string) =>
  response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);

/** It ignores If-None-Match. `quirk` gives something true if it has dealt with the request. */
async function mockS3(quirk: (request, response, store: () => void) => unknown) {
  const objects = new Map<string, Buffer>();
  const requests: string[] = [];
  const server = await listen(async (request, response) => {
    const [key, body] = [request.url.split("?")[0], await buffer(request)];
    requests.push(request.method);
    if (quirk(request, response, () => objects.set(key, body))) return;
    if (request.method !== "PUT")
      return objects.has(key) ? response.end(objects.get(key)) : refuse(response, 404, "NoSuchKey");
    if (request.headers["content-md5"] !== createHash("md5").update(body).digest("base64"))
      return refuse(response, 400, "BadDigest");
    objects.set(key, body);
    response.end();
  });
  const absent = join(tempDir(), "absent");
  const settings = {
    AWS_ENDPOINT_URL: `http://${server.host}`,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    AWS_CONFIG_FILE: absent,
    AWS_SHARED_CREDENTIALS_FILE: absent,
  };
  for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, value);
  onTestFinished(() => void (server.stop(), vi.unstubAllEnvs()));
  return requests;
}

test.each(
  Object.entries({
    Backblaze: ({ headers }, response) => headers["if-none-match"] && refuse(response, 501, "NotImplemented"),
    Google: ({ headers }, response) =>
      Object.keys(headers).some((name) => /^x-amz-.*(checksum|trailer)/.test(name)) &&
      refuse(response, 403, "SignatureDoesNotMatch"),
  }),
)("a record is written once on a server like %s's", async (_, quirk) => {
  await mockS3(quirk);
  await using(REMOTE, async (storage) => {
    expect([await storage.putIfAbsent("a", "one"), await storage.putIfAbsent("a", "two")]).toEqual([true, false]);
    expect(String(await storage.get("a", 9))).toBe("one");
  });
});

test.each([
  [409, "ConditionalRequestConflict", 6],
  [503, "SlowDown", 6],
  [403, "AccessDenied", 1],
])("a write that is always answered with %i (%s) is sent %i times", async (status, code, times) => {
  const requests = await mockS3(({ method }, response) => method === "PUT" && refuse(response, status, code));
  await expect(using(REMOTE, (storage) => storage.putIfAbsent("a", "one"))).rejects.toThrow(`${status} (${code})`);
  expect(requests.filter((method) => method === "PUT")).toHaveLength(times);
});

test("a write whose answer was lost knows its own record", async () => {
  let puts = 0;
  await mockS3(({ method }, response, store) => {
    if (method !== "PUT") return false;
    return ++puts === 1 ? (store(), response.destroy()) : refuse(response, 412, "PreconditionFailed");
  });
  expect(await using(REMOTE, (storage) => storage.putIfAbsent("a", "one"))).toBe(true);
});

test.each([
  ["before its headers", () => true],
  ["inside its answer", (_, response) => (response.write("half"), true)],
])("a server that falls silent %s is waited for once", async (_, quirk) => {
  const requests = await mockS3(quirk);
  await expect(using(REMOTE, (storage) => storage.get("a", 99))).rejects.toMatchObject({ code: "remote" });
  expect(requests).toEqual(["GET"]);
});

test("a read goes on from where its connection broke", async () => {
  const content = Buffer.from("0123456789");
  await mockS3(({ headers }, response) => {
    const from = Number(/\d+/.exec(headers.range)[0]);
    response.writeHead(206, { "content-range": `bytes ${from}-9/10`, "content-length": 10 - from });
    response.write(content.subarray(from, from + 3), () => response.socket?.end());
    return true;
  });
  expect(String(await using(REMOTE, (storage) => storage.getRange("a", 2, 8)))).toBe("23456789");
});

test("a whole object in answer to a range is an error, not other bytes", async () => {
  await mockS3((_, response) => response.end("0123456789"));
  await expect(using(REMOTE, (storage) => storage.getRange("a", 2, 3))).rejects.toThrow("does not send parts");
});

const page = (key: string, rest: string) =>
  `<ListBucketResult><Contents><Key>prefix/${key}</Key><Size>1</Size></Contents>${rest}</ListBucketResult>`;

test("a listing takes every page, and fails if the server cannot go on", async () => {
  let last = "<IsTruncated>false</IsTruncated>";
  const more = "<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>";
  await mockS3(({ url }, response) => response.end(url.includes("token=next") ? page("b", last) : page("a", more)));
  expect(await using(REMOTE, (storage) => listed(storage, ""))).toMatchObject([{ key: "a" }, { key: "b" }]);
  last = "<IsTruncated>true</IsTruncated>";
  await expect(using(REMOTE, (storage) => listed(storage, ""))).rejects.toThrow("only part of a listing");
});

test.each([
  [301, "PermanentRedirect", "h"],
  [301, "PermanentRedirect", "abcdefgh"],
  [400, "AuthorizationHeaderMalformed", "h"],
])("a bucket's region is learned for good from a %i (%s) to the writes %s", async (status, code, keys) => {
  let misdirected = 0;
  await mockS3(({ headers }, response) => {
    if (headers.authorization.includes("/eu-west-1/")) return false;
    misdirected++;
    return refuse(response.setHeader("x-amz-bucket-region", "eu-west-1"), status, code);
  });
  await using(REMOTE, async (storage) => {
    await Promise.all([...keys].map((key) => storage.put(key, key)));
    misdirected = 0;
    expect([String(await storage.get("h", 9)), misdirected]).toEqual(["h", 0]);
  });
});

test("a server that is named in AWS's config file has its buckets addressed by path", async () => {
  const urls: string[] = [];
  await mockS3(({ url }) => void urls.push(url.split("?")[0]));
  // The SDK uses paths for an IP address anyway, so the server needs a name.
  const { lookup } = dns;
  const names = vi.spyOn(dns, "lookup").mockImplementation((_, ...rest) => lookup("127.0.0.1", ...rest));
  onTestFinished(() => names.mockRestore());
  const config = join(tempDir(), "config");
  writeFileSync(
    config,
    `[default]\nendpoint_url = ${process.env.AWS_ENDPOINT_URL.replace("127.0.0.1", "localhost")}\n`,
  );
  vi.stubEnv("AWS_CONFIG_FILE", config).stubEnv("AWS_PROFILE", undefined).stubEnv("AWS_ENDPOINT_URL", undefined);
  await using(REMOTE, (storage) => storage.put("a", "one"));
  expect(urls).toEqual(["/bucket/prefix/a"]);
});

test("without an endpoint, a bucket has its host name at Amazon", async () => {
  await mockS3(() => false);
  vi.stubEnv("AWS_ENDPOINT_URL", undefined).stubEnv("AWS_ENDPOINT_URL_S3", undefined);
  const client = newClient("eu-west-1");
  // It ends the request before it is signed or sent.
  client.middlewareStack.add(
    () =>
      ({ request }) =>
        Promise.reject(new Error(request.hostname)),
    { step: "build" },
  );
  await expect(client.send(new HeadObjectCommand({ Bucket: "bucket", Key: "a" }))).rejects.toThrow(
    "bucket.s3.eu-west-1.amazonaws.com",
  );
});
