// An environment and its rebuild: what it costs to store and send them, beside programs that also store each piece once.
import { execFileSync } from "node:child_process";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "../test/support/home.js";
import { BUCKET, startS3 } from "../test/support/servers.js";
import { type Environment, environment, type Kind } from "./environments.js";
import { interleaved, measure, OURS, ours, record, type Sample, type Samples, warm } from "./measure.js";
import { bytesUnder, peerSizes, restic } from "./peers.js";
import { slowLink } from "./slow-link.js";
import type { Settings } from "./workloads.js";

const DELAY_MS = 50;
const megabytes = (bytes: number) => `${Number((bytes / 1e6).toPrecision(4))} MB`;
const table = (rows: Array<Array<string | number>>) =>
  console.log(
    `${[rows[0], rows[0].map(() => "---"), ...rows.slice(1)].map((row) => `| ${row.join(" | ")} |`).join("\n")}\n`,
  );

/** A restore that gives other bytes is no result. */
function checkSame(original: string, copy: string) {
  execFileSync("cmp", ["-s", original, copy]);
}

type Steps = (remote: string, built: Environment) => Generator<[step: string, sample: Sample]>;

const CONTENDERS: Record<string, Steps> = {
  *[OURS](remote, { home }) {
    yield ["first push", measure(ours("push", "first", remote), home)];
    yield ["push of the rebuild", measure(ours("push", "rebuild", remote), home)];
    const receiver = tempDir();
    yield ["pull into an empty home", measure(ours("pull", remote, "first"), receiver)];
    yield ["pull of the rebuild", measure(ours("pull", remote, "rebuild"), receiver)];
    measure(ours("verify", "rebuild"), receiver);
    rmSync(receiver, { recursive: true });
  },
  *restic(remote, { disk }) {
    const repository = remote.replace("s3://", `s3:${process.env.AWS_ENDPOINT_URL}/`);
    measure(restic(repository, "init"));
    yield ["first push", measure(restic(repository, "backup", disk("first")))];
    yield ["push of the rebuild", measure(restic(repository, "backup", disk("rebuild")))];
    const target = tempDir();
    const first = ["latest", `--path=${disk("first")}`];
    yield [
      "pull into an empty home",
      measure(restic(repository, "restore", ...first, "--sparse", `--target=${target}`)),
    ];
    rmSync(target, { recursive: true });
  },
};

const contenders = ({ rounds, alone }: Settings) => interleaved(alone ? [OURS] : Object.keys(CONTENDERS), rounds);

/** It makes what the timed workloads need, and its own results do not depend on what else the machine does. */
export async function rebuildSizes(kind: Kind, { folder }: Settings): Promise<Samples> {
  const built = await environment(kind);
  const { home } = built;
  const [whole, delta, remote, receiver] = ["whole.tar.zst", "delta.tar.zst", "remote", "receiver"].map((name) =>
    join(folder, name),
  );
  const samples: Samples = {};
  const step = (name: string, args: string[], where: string, bytes?: () => number) => {
    const sample = { ...measure(ours(...args), where), bytes: bytes?.() };
    record(samples, name, OURS, sample);
    return sample.bytes;
  };
  const saved = step("save", ["save", "first", whole], home, () => statSync(whole).size);
  const since = step("save --since", ["save", "rebuild", delta, "--since", "first"], home, () => statSync(delta).size);
  step("load", ["load", whole], receiver);
  step("load the delta", ["load", delta], receiver);
  checkSame(built.disk("rebuild"), join(receiver, "snapshots/rebuild/upper.ext4"));
  const pushed = step("first push", ["push", "first", remote], home, () => bytesUnder(remote));
  const added = step("push of the rebuild", ["push", "rebuild", remote], home, () => bytesUnder(remote) - pushed);

  const peers = Object.entries(peerSizes(built));
  const least = Math.min(...peers.map(([, sizes]) => sizes.rebuild.bytes));
  const row = (name: string, first: number, rebuild: number) => [
    name,
    megabytes(first),
    megabytes(rebuild),
    (rebuild / least).toFixed(2),
  ];
  table([
    [kind, "First", "Rebuild", "Rebuild over the best peer's"],
    row("msbsnap save, then --since", saved, since),
    row("msbsnap push", pushed, added),
    ...peers.map(([name, sizes]) => row(name, sizes.first.bytes, sizes.rebuild.bytes)),
  ]);
  return samples;
}

export async function rebuildTimes(kind: Kind, settings: Settings): Promise<Samples> {
  const built = await environment(kind);
  const samples: Samples = {};
  warm(join(built.home, "snapshots"));
  for (const name of contenders(settings)) {
    const folder = tempDir();
    for (const [step, sample] of CONTENDERS[name](join(folder, "remote"), built)) record(samples, step, name, sample);
    if (name === OURS) {
      const save = ours("save", "rebuild", join(folder, "delta.tar.zst"), "--since", "first");
      record(samples, "save --since", OURS, measure(save, built.home));
    }
    rmSync(folder, { recursive: true });
  }
  return samples;
}

/** The same steps on S3, behind a link with some delay. */
export async function rebuildOverLink(kind: Kind, settings: Settings): Promise<Samples> {
  const built = await environment(kind);
  const s3 = await startS3();
  const link = await slowLink(s3.endpoint, DELAY_MS);
  try {
    // A new SeaweedFS answers the probe of `startS3`, and then holds the next write for up to 20 seconds.
    await s3.newRemote().put("warm", "up");
    process.env.AWS_ENDPOINT_URL = link.endpoint;
    warm(join(built.home, "snapshots"));
    const samples: Samples = {};
    const counts = new Map<string, Array<string | number>>();
    let serial = 0;
    for (const name of contenders(settings)) {
      for (const [step, sample] of CONTENDERS[name](`s3://${BUCKET}/${serial++}`, built)) {
        record(samples, step, name, sample);
        counts.set(step + name, [step, name, link.requests()]);
      }
    }
    table([["Step", "Who", "S3 requests"], ...counts.values()]);
    return samples;
  } finally {
    await link.stop();
    await s3.stop();
  }
}
