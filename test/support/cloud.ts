import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import { posix } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export const API_KEY = "msb_test_3f9a7c1e5b";
export const DISK_BYTES = 4 * 2 ** 30;

export interface Seen {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body?: Record<string, unknown>;
}

type Reply = [status: number, body?: unknown];
const refusal = (status: number, code: string): Reply => [status, { error: { code, message: code } }];

export function send(response: ServerResponse, status: number, body?: unknown, headers = {}) {
  response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
}

/**
 * The snapshot routes of microsandbox's cloud API, on loopback, for the length of one test.
 * test/system/backend/cloud-client.test.ts checks it against msb's own client.
 */
export class TestCloud {
  url = "";
  seen: Seen[] = [];
  sandboxes = new Map<string, { id: string; status: string }>();
  managed = new Map();
  /** The default volume: a file's text, or for a disk only its size. */
  files = new Map<string, string | number>();
  pageSize = 100;
  /** Which spelling of the create request it takes. */
  dialect: "reference" | "0.7" = "reference";
  /** The statuses that an operation reports before its outcome. */
  delays = ["queued"];
  #operations = new Map();
  #interceptions: { pattern: RegExp; times: number; answer: (response: ServerResponse) => void }[] = [];

  static async start() {
    const cloud = new TestCloud();
    const server = createServer(async (request, response) => {
      const body = await text(request);
      const { method = "", url = "", headers } = request;
      cloud.#serve({ method, url, headers, body: body ? JSON.parse(body) : undefined }, response);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close().closeAllConnections());
    cloud.url = `http://127.0.0.1:${server.address().port}`;
    return cloud;
  }

  get choice() {
    return { kind: "cloud", url: this.url, apiKey: API_KEY } as const;
  }

  /** Each request so far, as `GET /path`. */
  get requests() {
    return this.seen.map(({ method, url }) => `${method} ${url}`);
  }

  /** Answers the next `times` requests that match, as in `requests`, in place of the service. */
  intercept(pattern: RegExp, answer: (response: ServerResponse) => void, times = Infinity) {
    this.#interceptions.push({ pattern, times, answer });
  }

  addSandbox(name: string, status = "stopped") {
    this.sandboxes.set(name, { id: randomUUID(), status });
  }

  /** Stores a snapshot, and gives it as the API would. */
  addSnapshot(name: string, { labels = {}, dest_dir = "", record_integrity = false, source = "box" } = {}) {
    const sorted = Object.entries(labels).toSorted(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    const integrity = {
      algorithm: "msb-file-merkle-blake3-v1",
      root: `blake3:${"b".repeat(64)}`,
      logical_size: DISK_BYTES,
      leaf_size: 65536,
    };
    const created_at = new Date().toISOString().replace("Z", `${process.hrtime.bigint() % 100_000n}1Z`);
    const descriptor = JSON.stringify({
      schema: 1,
      artifact: "snapshot",
      scope: "disk",
      created_at,
      parent: null,
      image: { ref: "localhost/tiny:test", manifest_digest: `sha256:${"a".repeat(64)}` },
      source_sandbox: source,
      state: {
        kind: "file",
        format: "raw",
        fstype: "ext4",
        upper: { file: "upper.ext4", size_bytes: DISK_BYTES, integrity: record_integrity ? integrity : null },
      },
      labels: "LABELS",
      extensions: {},
      requires: [],
    }).replace('"LABELS"', () => `{${sorted.map((pair) => pair.map((part) => JSON.stringify(part)).join(":"))}}`);
    const location = dest_dir
      ? { type: "host_volume", path: posix.join(dest_dir, name) }
      : { type: "managed", id: randomUUID() };
    const digest = `sha256:${createHash("sha256").update(descriptor).digest("hex")}`;
    const manifest = JSON.parse(descriptor);
    const snapshot = { kind: "disk", name, location, digest, size_bytes: DISK_BYTES, manifest, labels, created_at };
    if (location.path) {
      this.files.set(`${location.path}/snapshot.json`, descriptor).set(`${location.path}/upper.ext4`, DISK_BYTES);
    } else {
      this.managed.delete(this.#named(name)?.location.id);
      this.managed.set(location.id, snapshot);
    }
    return snapshot;
  }

  #serve(seen: Seen, response: ServerResponse) {
    this.seen.push(seen);
    const line = `${seen.method} ${seen.url}`;
    const interception = this.#interceptions.find(({ pattern, times }) => times > 0 && pattern.test(line));
    if (interception) {
      interception.times--;
      return interception.answer(response);
    }
    const allowed = seen.headers.authorization === `Bearer ${API_KEY}`;
    send(response, ...(allowed ? this.#route(seen) : refusal(401, "unauthorized")));
  }

  #route(seen: Seen): Reply {
    const url = new URL(seen.url, this.url);
    const [, , resource, first, second, third] = url.pathname.split("/").map(decodeURIComponent);
    const created_at = new Date().toISOString();
    if (resource === "sandboxes") {
      const sandbox = this.sandboxes.get(second);
      if (!sandbox) return refusal(404, "sandbox_not_found");
      return [200, { ...sandbox, org_id: sandbox.id, name: second, slug: second, ephemeral: false, created_at }];
    }
    if (resource === "snapshot-operations") return this.#poll(first);
    if (resource === "volumes" && first === "default") {
      return [200, { id: "vol-1", kind: "host", status: "active", created_at, updated_at: created_at }];
    }
    if (resource === "volumes" && first === "vol-1") return this.#volume(seen, third);
    if (resource !== "snapshots") return refusal(404, "no_such_route");
    if (seen.method === "POST") return this.#create(seen.body);
    if (first === undefined) {
      const start = Number(url.searchParams.get("cursor")?.replace("a+b&=", "") ?? 0);
      const end = start + Math.min(this.pageSize, Number(url.searchParams.get("limit")));
      const next_cursor = end < this.managed.size ? `a+b&=${end}` : null;
      return [200, { data: [...this.managed.values()].slice(start, end), next_cursor }];
    }
    const snapshot = first === "by-name" ? this.#named(second) : this.managed.get(first);
    if (!snapshot) return refusal(404, "snapshot_not_found");
    if (seen.method === "GET") return [200, snapshot];
    this.managed.delete(snapshot.location.id);
    return [204];
  }

  #named(name: string) {
    return [...this.managed.values()].find((snapshot) => snapshot.name === name);
  }

  #create(body): Reply {
    const sourceId = this.dialect === "0.7" ? body.kind === "disk" && body.sandbox_id : body.source_sandbox_id;
    if (!sourceId) return [422, "Failed to deserialize the JSON body: missing field"];
    const [source, sandbox] = [...this.sandboxes].find(([, { id }]) => id === sourceId) ?? [];
    if (!sandbox) return refusal(404, "sandbox_not_found");
    if (sandbox.status === "running") return refusal(409, "sandbox_running");
    const taken = body.dest_dir
      ? this.files.has(posix.join(body.dest_dir, body.name, "snapshot.json"))
      : this.#named(body.name);
    if (taken && !body.force) return refusal(409, "snapshot_name_already_exists");
    const id = randomUUID();
    this.#operations.set(id, { delays: [...this.delays], result: this.addSnapshot(body.name, { ...body, source }) });
    return this.#poll(id);
  }

  #poll(id: string): Reply {
    const operation = this.#operations.get(id);
    if (!operation) return refusal(404, "snapshot_operation_not_found");
    const status = operation.delays.shift() ?? "succeeded";
    const result = status === "succeeded" ? operation.result : undefined;
    const created_at = new Date().toISOString();
    return [200, { id, kind: "disk", status, result, created_at, updated_at: created_at }];
  }

  #volume({ method, headers }: Seen, action: string | undefined): Reply {
    const path = Buffer.from(headers["x-msb-file-path"], "base64url").toString();
    const inside = [...this.files.keys()].filter((file) => file.startsWith(`${path}/`));
    if (!this.files.has(path) && inside.length === 0) return refusal(404, "file_not_found");
    const metadata = (file: string) => {
      const content = this.files.get(file);
      const size = typeof content === "string" ? Buffer.byteLength(content) : (content ?? 0);
      const kind = content === undefined ? "directory" : "file";
      return { path: file, kind, size, mode: 0o644, uid: 0, gid: 0, readonly: false };
    };
    if (action === "content") return [200, this.files.get(path)];
    if (action === "stat") return [200, { metadata: metadata(path) }];
    if (method === "GET") return [200, { entries: inside.map(metadata) }];
    if (headers["x-msb-file-recursive"] !== "true") return refusal(409, "directory_not_empty");
    for (const file of inside) this.files.delete(file);
    return [204];
  }
}
