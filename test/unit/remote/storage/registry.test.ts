// What a real registry on one machine does not do: redirects, pages of tags, and faults.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { locationOf } from "../../../../src/remote/storage/location.js";
import { manifestFor } from "../../../../src/remote/storage/registry/artifact.js";
import { credentialsFor } from "../../../../src/remote/storage/registry/credentials.js";
import { checkedAddress } from "../../../../src/remote/storage/registry/transport.js";
import { tempDir } from "../../../support/home.js";
import { BASIC, blobOf, listen, useDockerConfig } from "../../../support/registry.js";
import { listed, using } from "../../../support/storages.js";

const blob = blobOf(Buffer.from("content"));
beforeEach(() => void vi.stubEnv("DOCKER_CONFIG", tempDir()));

async function serve(listener: Parameters<typeof listen>[0]) {
  const { host, stop } = await listen(listener);
  onTestFinished(stop);
  return host;
}

/** `listener` sees only requests that have the password. */
async function registry(listener: Parameters<typeof listen>[0], challenge = 'Basic realm="test"') {
  const host = await serve((request, response) =>
    request.headers.authorization === `Basic ${BASIC}`
      ? listener(request, response)
      : response.writeHead(401, { "www-authenticate": challenge }).end(),
  );
  useDockerConfig({ auths: { [host]: { auth: BASIC } } });
  return `oci://${host}/team`;
}

async function bystander(status = 200, headers = {}) {
  const seen: Array<string | undefined> = [];
  const host = await serve((request, response) => {
    seen.push(request.headers.authorization);
    response.writeHead(status, headers).end(blob.bytes);
  });
  return { location: `http://${host}/elsewhere`, seen };
}

test("a download is followed to another server, and an upload sent to one, without the credential", async () => {
  const { location, seen } = await bystander();
  const remote = await registry(({ method }, response) =>
    response.writeHead(method === "POST" ? 202 : 307, { location }).end(),
  );
  await using(remote, async (storage) => {
    expect(await storage.get(blob.key, 99)).toEqual(blob.bytes);
    await storage.put(blob.key, blob.bytes);
  });
  expect(seen).toEqual([undefined, undefined]);
});

test("a challenge from the server behind a redirect is not answered", async () => {
  const { location, seen } = await bystander(401, { "www-authenticate": 'Basic realm="other"' });
  const remote = await registry((_, response) => response.writeHead(307, { location }).end());
  await expect(using(remote, (storage) => storage.get(blob.key, 99))).rejects.toThrow("401");
  expect(seen).toEqual([undefined]);
});

test("a token server's redirect is not followed", async () => {
  const other = await bystander();
  const tokens = await bystander(307, { location: other.location });
  const remote = await registry(() => {}, `Bearer realm="${tokens.location}",service="test"`);
  await expect(using(remote, (storage) => storage.get(blob.key, 99))).rejects.toThrow("307");
  expect([tokens.seen, other.seen]).toEqual([[`Basic ${BASIC}`], []]);
});

test.each([
  ["https://a.example", "https://b.example/x", true],
  ["https://a.example", "http://a.example/x", false],
  ["https://a.example", "http://127.0.0.1/x", false],
  ["https://a.example", "https://localhost/x", false],
  ["http://127.0.0.1", "http://127.0.0.1.example/x", false],
  ["http://127.0.0.1", "http://[::1]:9/x", true],
  ["http://127.0.0.1", "file://localhost/x", false],
])("whether %s may send a request on to %s: %s", (from, address, allowed) => {
  const check = () => checkedAddress(address, new URL(from), new URL(from));
  if (allowed) expect(check().href).toBe(address);
  else expect(check).toThrow("not a safe place");
});

test("tags are read page by page, through a passing fault", async () => {
  let faults = 2;
  const remote = await registry(({ url }, response) => {
    if (faults-- > 0) return response.writeHead(503).end();
    if (url.includes("manifests")) return response.end(manifestFor("any", blob.bytes, []));
    if (url.endsWith("last=a")) return response.end('{"tags":["b"]}');
    response.writeHead(200, { link: '</v2/team/tags/list?last=a>; rel="next"' }).end('{"tags":["a"]}');
  });
  const objects = await using(remote, (storage) => listed(storage, "names/"));
  expect(objects.map(({ key }) => key)).toEqual(["names/a.json", "names/b.json"]);
});

test("a registry that asks for a wait is left alone that long, and not awaited if that is too long", async () => {
  const times: number[] = [];
  const waits = ["1", "3600"];
  const remote = await registry((_, response) => {
    times.push(performance.now());
    response.writeHead(429, { "retry-after": waits.shift() ?? "0" }).end();
  });
  await expect(using(remote, (storage) => listed(storage, "names/"))).rejects.toThrow(/429/);
  expect(times).toHaveLength(2);
  expect(times[1] - times[0]).toBeGreaterThan(990);
});

test.each([
  '<?last=a>; rel="next"',
  '</v2/team/tags/list?last=a>; type="application/json"; rel="next"',
  '</v2/team/tags/list>; rel=first, <list?last=a>; REL = "last next"',
])("the next page of tags is found in %s", async (link) => {
  const remote = await registry(({ url }, response) => {
    if (url.includes("manifests")) return response.end(manifestFor("any", blob.bytes, []));
    if (url === "/v2/team/tags/list") return response.writeHead(200, { link }).end('{"tags":["a"]}');
    response.writeHead(url === "/v2/team/tags/list?last=a" ? 200 : 404).end('{"tags":["b"]}');
  });
  expect(await using(remote, (storage) => listed(storage, "names/"))).toHaveLength(2);
});

test("an upload's address is relative to the request that began it", async () => {
  const puts: string[] = [];
  const remote = await registry(({ method, url }, response) => {
    if (method === "PUT") puts.push(url.split("&digest=")[0]);
    response.writeHead(method === "POST" ? 202 : 201, { location: "session?state=a%2Fb" }).end();
  });
  await using(remote, (storage) => storage.put(blob.key, blob.bytes));
  expect(puts).toEqual(["/v2/team/blobs/uploads/session?state=a%2Fb"]);
});

test("an upload that the registry has forgotten is begun again", async () => {
  const methods: string[] = [];
  const remote = await registry(({ method }, response) => {
    if (methods.push(method) === 2) return response.writeHead(404).end('{"errors":[{"code":"BLOB_UPLOAD_UNKNOWN"}]}');
    response.writeHead(method === "POST" ? 202 : 201, { location: "/session" }).end();
  });
  await using(remote, (storage) => storage.put(blob.key, blob.bytes));
  expect(methods).toEqual(["POST", "PUT", "POST", "PUT"]);
});

test("a part of a blob is cut from the whole where a registry ignores ranges", async () => {
  const remote = await registry((_, response) => response.write("co", () => response.end("ntent")));
  await using(remote, async (storage) => {
    const parts = await Promise.all([1, 2, 5, 9].map((offset) => storage.getRange(blob.key, offset, 3)));
    expect(parts.map(String)).toEqual(["ont", "nte", "nt", ""]);
  });
});

/** Its tokens last five minutes. Only a request without one is challenged, with no scope, and others are just refused. */
async function registryOfFewWords({ before = "", refusedAction = "none" } = {}) {
  const host = await serve(({ method, url, headers }, response) => {
    if (url.startsWith("/token")) {
      const scopes = new URLSearchParams(url.split("?")[1]).getAll("scope").join("+");
      if (scopes.includes(refusedAction)) return response.writeHead(403).end();
      return response.end(JSON.stringify({ token: `${Date.now()}/${scopes}`, expires_in: 300 }));
    }
    const challenge = `${before}Bearer realm="http://${host}/token"`;
    if (method === "DELETE")
      return response.writeHead(401, { "www-authenticate": `${challenge},scope="repository:team:delete"` }).end();
    const [, issued, scopes] = /^Bearer (\d+)\/(.*)/.exec(headers.authorization) ?? [];
    if (!issued) return response.writeHead(401, { "www-authenticate": challenge }).end();
    if (Date.now() - Number(issued) > 300_000) return response.writeHead(400).end();
    const needed = method === "GET" || method === "HEAD" ? "repository:team:pull" : "repository:team:pull,push";
    if (!scopes.includes(needed)) return response.writeHead(403).end();
    if (method === "GET" && url.includes("manifests")) return response.end(manifestFor("any", blob.bytes, []));
    response.writeHead(200, { location: "/session" }).end(blob.bytes);
  });
  return `oci://${host}/team`;
}

function letAnHourPass() {
  vi.setSystemTime(Date.now() + 3_600_000);
  onTestFinished(() => void vi.useRealTimers());
}

test.each(["", 'Basic realm="other", '])(
  "a token is asked for all that a request needs, after '%s'",
  async (before) => {
    await using(await registryOfFewWords({ before }), async (storage) => {
      const [read] = await Promise.all([storage.get(blob.key, 99), storage.put(blob.key, blob.bytes)]);
      expect(read).toEqual(blob.bytes);
    });
  },
);

test("a token for reading is replaced before a write, and any token before it runs out", async () => {
  await using(await registryOfFewWords(), async (storage) => {
    await storage.get(blob.key, 99);
    await storage.put(blob.key, blob.bytes);
    letAnHourPass();
    expect(await storage.get(blob.key, 99)).toEqual(blob.bytes);
  });
});

test("a token server's refusal to allow deleting does not spoil later tokens", async () => {
  await using(await registryOfFewWords({ refusedAction: "delete" }), async (storage) => {
    await storage.delete("names/a.json");
    letAnHourPass();
    expect(await storage.get(blob.key, 99)).toEqual(blob.bytes);
  });
});

test.each(["docker.io", "index.docker.io", "registry-1.docker.io"])("Docker Hub's login serves %s", async (host) => {
  useDockerConfig({ auths: { "https://index.docker.io/v1/": { auth: BASIC } } });
  expect(await credentialsFor(host, undefined)).toMatchObject({ basic: `Basic ${BASIC}` });
});

test("a server that is no registry does not pass for an empty one", async () => {
  const host = await serve((_, response) => response.writeHead(404).end("<h1>Not found</h1>"));
  await expect(using(`oci://${host}/team`, (storage) => listed(storage, ""))).rejects.toThrow("404");
});

test("a broken Docker configuration is named, and not quoted", async () => {
  const remote = await registry(() => {});
  writeFileSync(join(process.env.DOCKER_CONFIG, "config.json"), '{"auths": hunter2}');
  const error = await using(remote, (storage) => storage.stat(blob.key)).catch((failure) => failure);
  expect(error.message).toContain("config.json is not a valid Docker configuration");
  expect(error.message).not.toContain("hunter2");
});

test("a registry's address has one spelling, and no tag or password", () => {
  expect(locationOf("OCI://Host.example:5000//team/a__b/")).toBe("oci://host.example:5000/team/a__b");
  for (const bad of ["host", "host/app:tag", "host/App", "me:hunter2@host/app", "host/../app", "host:99999/app"])
    expect(() => locationOf(`oci://${bad}`)).toThrow(/^The remote has no valid host and repository(?!.*hunter2)/);
});
