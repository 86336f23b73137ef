import { mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { Snapshot } from "../../src/sdk/index.js";
import { makeSnapshot, sha256File, smallLayout } from "./disks.js";
import { currentHome, tempDir } from "./home.js";
import { BIN, type RunOptions, start } from "./process.js";

/** Runs `msbsnap serve` on a free port, in an empty folder, until the test ends. A browser can use its `link` once. */
export async function serve(flags: string[] = [], options: RunOptions = {}) {
  const { child, done } = start(process.execPath, [BIN, "serve", "--port", "0", ...flags], {
    cwd: tempDir(),
    ...options,
  });
  const stop = (signal: NodeJS.Signals = "SIGTERM") => (child.kill(signal), done);
  onTestFinished(async () => void (await stop()));
  const lines: string[] = [];
  for await (const line of createInterface(child.stdout)) if (lines.push(line) && /^(http|})/.test(line)) break;
  child.stdout.resume();
  if (lines.length === 0) throw new Error((await done).stderr);
  const printed = lines.length > 1 ? JSON.parse(lines.join("")) : { url: lines[0] };
  const link: string = printed.url;
  const { origin, hash } = new URL(link);
  const token = options.env?.MSBSNAP_TOKEN ?? printed.token ?? hash.replace("#token=", "");

  const send = (path: string, init: RequestInit = {}) =>
    fetch(`${origin}/api${path}`, { ...init, headers: { authorization: `Bearer ${token}`, ...init.headers } });
  const call = async (method: string, path: string, body?: unknown) => {
    const response = await send(path, { method, body: JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  };
  const get = async (path: string) => (await call("GET", path)).body;
  /** Whether the server has a snapshot's disk open. */
  const holdsDisk = () =>
    readdirSync(`/proc/${child.pid}/fd`).some((fd) => {
      try {
        return readlinkSync(`/proc/${child.pid}/fd/${fd}`).endsWith("upper.ext4");
      } catch {
        return false;
      }
    });
  return { link, origin, token, send, call, get, stop, holdsDisk };
}

export type Server = Awaited<ReturnType<typeof serve>>;

/** Fills the home quickly: each snapshot is an edited descriptor over an empty disk. `parentOf` gives an earlier index. */
export async function manySnapshots(count: number, parentOf: (index: number) => number | null) {
  const model = await makeSnapshot("model", { size: 1, writes: [] });
  const descriptor = JSON.parse(readFileSync(join(model.path, "snapshot.json"), "utf8"));
  await Snapshot.remove(model);
  const digests: string[] = [];
  for (let index = 0; index < count; index++) {
    const folder = join(currentHome(), "snapshots", `s${index}`);
    const own = { parent: digests[parentOf(index)] ?? null, labels: { n: String(index) } };
    mkdirSync(folder);
    writeFileSync(join(folder, "upper.ext4"), "");
    writeFileSync(join(folder, "snapshot.json"), JSON.stringify({ ...descriptor, ...own }));
    digests.push(`sha256:${sha256File(join(folder, "snapshot.json"))}`);
  }
}

/** A snapshot that takes minutes to verify, since plain SHA-256 has to read the holes of its 256 GiB. */
export async function slowToVerify(name: string) {
  const { path } = await makeSnapshot(name, { ...smallLayout(), size: 2 ** 38 });
  const descriptor = JSON.parse(readFileSync(join(path, "snapshot.json"), "utf8"));
  descriptor.state.upper.integrity = { algorithm: "sha256", digest: `sha256:${"0".repeat(64)}` };
  writeFileSync(join(path, "snapshot.json"), JSON.stringify(descriptor), { mode: 0o600 });
}
