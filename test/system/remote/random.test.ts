// Several homes push, pull, remove and prune at once, in real processes that get killed, over a network that fails.
// The seed fixes what each home does, though not how their steps interleave. MSBSNAP_TEST_REMOTE_SCALE lengthens the run.
import { createHash } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { pruneSnapshots, pullAll } from "../../../src/sdk/index.js";
import { makeSnapshot } from "../../support/disks.js";
import { useHome } from "../../support/home.js";
import { BIN, start } from "../../support/process.js";
import { allBytes, verdicts } from "../../support/remote-upkeep.js";
import { blocksOf, expectSame, folderRemote, keysIn, layoutOf, SCALE, type TestRemote } from "../../support/remotes.js";
import { interceptS3, startS3 } from "../../support/servers.js";

const SEED = process.env.MSBSNAP_TEST_SEED ?? "1";
const [HOMES, SNAPSHOTS_EACH] = [3, 4];

let s3: Awaited<ReturnType<typeof startS3>>;
beforeAll(async () => void (s3 = await startS3()));
afterAll(() => s3?.stop());

/** Gives whole numbers below its argument. */
function dice(name: string) {
  let count = 0;
  return (sides: number) => createHash("sha256").update(`${SEED} ${name} ${count++}`).digest().readUInt32LE() % sides;
}

/** Each snapshot has stretches of one pool of blocks, and a few of its own. */
async function makeHome(id: number, pool: Buffer[]) {
  const [path, roll, snapshots] = [useHome(), dice(`disks ${id}`), []];
  for (let index = 0; index < SNAPSHOTS_EACH; index++) {
    const name = `home${id}-${index}`;
    const own = blocksOf(name, 3);
    const stretches = Array.from({ length: 6 }, () => pool.slice(roll(pool.length)).slice(0, roll(300)));
    const snapshot = await makeSnapshot(name, layoutOf([...stretches.flat(), ...own]), (builder) =>
      builder.label("home", String(id)),
    );
    snapshots.push({ name, own, snapshot });
  }
  return { id, path, snapshots };
}

/** Only this home pushes and removes its snapshots, so it knows which must be there and which must not. */
async function work(
  { id, path, snapshots },
  remote: string,
  everyName: string[],
  steps: number,
  tally: Record<string, number>,
) {
  const roll = dice(`steps ${id}`);
  const state = new Map<string, "there" | "gone" | "either">(snapshots.map(({ name }) => [name, "gone"]));
  let usualMs = 500;
  for (let step = 0; step < steps; step++) {
    const { name } = snapshots[roll(snapshots.length)];
    const pushing = ["push", name, remote, "--no-image"];
    const args = [
      pushing,
      pushing,
      pushing,
      ["pull", remote, everyName[roll(everyName.length)], "--name", "pulled", "--force", "--no-image"],
      ["remove", name, "--remote", remote],
      ["prune", "--remote", remote],
      ["prune", "--remote", remote, "--keep-last", "1", "--label", `home=${id}`],
    ][roll(7)];
    const started = performance.now();
    const { child, done } = start(process.execPath, [BIN, ...args, "--json"], { env: { MSB_HOME: path } });
    const [isDoomed, percent] = [roll(3) === 0, 40 + roll(60)];
    const timer = isDoomed ? setTimeout(() => child.kill("SIGKILL"), (usualMs * percent) / 100) : undefined;
    const { status, signal, stdout, stderr } = await done;
    clearTimeout(timer);
    if (!signal) usualMs = (usualMs + performance.now() - started) / 2;
    const result = signal ? null : JSON.parse(stdout || JSON.stringify({ error: { code: stderr } }));
    const outcome = signal ? "killed" : status === 0 ? "done" : (result.error ?? result[0].error).code;
    expect(
      ["done", "killed", "remote", "snapshot_not_found", "file_not_found"],
      `${args.join(" ")}: ${stderr}`,
    ).toContain(outcome);
    tally[`${args[0]} ${outcome}`] = (tally[`${args[0]} ${outcome}`] ?? 0) + 1;

    if (args[0] === "push") state.set(name, outcome === "done" || state.get(name) === "there" ? "there" : "either");
    // Another home's prune may be rewriting its record, and then it stays without a name.
    if (args[0] === "remove") state.set(name, outcome === "done" ? "gone" : "either");
    if (!args.includes("--keep-last")) continue;
    for (const [each, was] of state) {
      const action = outcome === "done" && result.find((decision) => decision.name === each)?.action;
      if (action === "remove") state.set(each, "gone");
      else if (outcome !== "done" && was === "there") state.set(each, "either");
    }
  }
  return state;
}

async function expectSoundAfterRun(store: TestRemote, steps: number, calm = () => {}) {
  const pool = blocksOf("pool", 1500);
  const homes = [];
  for (let id = 0; id < HOMES; id++) homes.push(await makeHome(id, pool));
  const all = homes.flatMap(({ snapshots }) => snapshots);
  const tally: Record<string, number> = {};
  const states = await Promise.all(
    homes.map((home) =>
      work(
        home,
        store.url,
        all.map(({ name }) => name),
        steps * SCALE,
        tally,
      ),
    ),
  );
  calm();
  if (SCALE > 1) console.log(tally);
  expect(tally["push done"]).toBeGreaterThan(0);

  const expectWhole = async () => {
    useHome();
    const pulled = await pullAll(store.url, { image: false });
    for (const { result, error } of pulled) {
      if (error) throw error;
      expectSame(result, all.find(({ snapshot }) => snapshot.digest === result.digest).snapshot);
    }
    for (const [name, state] of states.flatMap((each) => [...each]))
      if (state !== "either")
        expect(
          pulled.some(({ target }) => target === name),
          name,
        ).toBe(state === "there");
    return pulled.map(({ result }) => result.digest);
  };
  await expectWhole();

  // As an hour would.
  for (const key of await keysIn(store, "claims")) await store.remove(key);
  await pruneSnapshots({ remote: store.url });
  const [digests, bytes] = [await expectWhole(), await allBytes(store)];
  for (const { name, own, snapshot } of all)
    expect(bytes.includes(own[0].subarray(0, 64)), name).toBe(digests.includes(snapshot.digest));
  expect(Object.values(await verdicts(store.url))).toEqual(digests.map(() => "verified"));
}

test("on a folder", { timeout: 300_000 * SCALE }, () => expectSoundAfterRun(folderRemote(), 20));

test("on S3", { timeout: 300_000 * SCALE }, async () => {
  const roll = dice("network");
  let isStormy = true;
  await interceptS3(s3.endpoint, (request, response, pass) => {
    const fault = isStormy ? roll(60) : -1;
    if (fault === 0) return request.resume().on("end", () => response.writeHead(503).end());
    if (fault === 1) return request.socket.destroy();
    // The server acts on it, and the answer is lost.
    if (fault === 2) response.writeHead = () => response.destroy();
    if (fault === 3) return setTimeout(pass, 300);
    pass(fault === 4 && request.method === "GET" ? roll(2000) : Infinity);
  });
  await expectSoundAfterRun(s3.newRemote(), 10, () => (isStormy = false));
});
