// Backup programs that store each piece once, given a snapshot's disk as a file.
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, tempDir } from "../test/support/home.js";
import { type Build, BUILDS, type Environment } from "./environments.js";
import { filesUnder, measure, type Sample } from "./measure.js";

export const restic = (repository: string, ...args: string[]) => [
  join(ROOT, ".cache/restic/bin/restic"),
  "--quiet",
  "--insecure-no-password",
  `--cache-dir=${tempDir()}`,
  `--repo=${repository}`,
  ...args,
];

const borg = (repository: string, ...args: string[]) => ["env", `BORG_BASE_DIR=${repository}.home`, "borg", ...args];

interface Peer {
  init: (repository: string) => void;
  store: (repository: string, name: string, disk: string) => string[];
}

const PEERS: Record<string, Peer> = {
  restic: {
    init: (repository) => measure(restic(repository, "init")),
    store: (repository, _, disk) => restic(repository, "backup", disk),
  },
  casync: {
    init: (repository) => mkdirSync(repository),
    store: (repository, name, disk) => [
      "casync",
      "make",
      `--store=${repository}/store`,
      `${repository}/${name}.caibx`,
      disk,
    ],
  },
  // Tuned for a disk: by default it cuts pieces of 2 MiB.
  borg: {
    init: (repository) => measure(borg(repository, "init", "--encryption=none", repository)),
    store: (repository, name, disk) =>
      borg(
        repository,
        "create",
        "--sparse",
        "--chunker-params=fixed,4096",
        "-C",
        "zstd,3",
        `${repository}::${name}`,
        disk,
      ),
  },
};

export const bytesUnder = (folder: string) => filesUnder(folder).reduce((sum, file) => sum + statSync(file).size, 0);

/** How much each peer's repository grows with each build. It takes minutes and does not change, so it is kept. */
export function peerSizes({ folder, disk }: Environment): Record<string, Record<Build, Sample>> {
  const kept = join(folder, "peers.json");
  if (!existsSync(kept)) {
    const sizes = Object.entries(PEERS).map(([name, { init, store }]) => {
      const repository = join(tempDir(), name);
      init(repository);
      const samples = BUILDS.map((build) => {
        const before = bytesUnder(repository);
        const { stdout: _, ...sample } = measure(store(repository, build, disk(build)));
        return [build, { ...sample, bytes: bytesUnder(repository) - before }];
      });
      return [name, Object.fromEntries(samples)];
    });
    writeFileSync(kept, JSON.stringify(Object.fromEntries(sizes)));
  }
  return JSON.parse(readFileSync(kept, "utf8"));
}
