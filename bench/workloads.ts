import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { tempDir } from "../test/support/home.js";
import { startS3 } from "../test/support/servers.js";
import { archiveCapture, layeredCapture } from "./capture.js";
import { commits } from "./commit.js";
import {
  copyRealFiles,
  dataBytes,
  fillDisk,
  homeWithSandbox,
  largeImage,
  MB,
  SYSTEM_FILES,
  writeFragments,
  writeRandom,
} from "./disks.js";
import { deltas, listing, profileHit, transfers } from "./features.js";
import { floors } from "./floors.js";
import { extraction, millionFiles, wholeRoot } from "./inside.js";
import { OURS, type Samples, VERSIONS } from "./measure.js";
import { REMOTE_WORKLOADS } from "./remote-workloads.js";
import { roundTrips, TAR, type Trip } from "./round-trip.js";
import { largeCalls, smallCalls } from "./sdk.js";
import { crowd, manySnapshots, pruneMany, startUp } from "./store.js";

export interface Settings {
  folder: string;
  rounds: number;
  /** Only msbsnap runs, for a quick look while tuning. */
  alone: boolean;
  /** Where the workload `own` takes its files from. */
  files: string[];
}

type Workload = (settings: Settings) => Promise<Samples>;

const REAL_BYTES = 1200 * MB;
const WITHOUT_TAR = [OURS, ...VERSIONS.map((version) => `msb ${version}`)];

async function diskWith(folder: string, fill: ((root: string) => void) | null, size = "4G") {
  const { disk } = await homeWithSandbox(folder, { flags: ["--root-disk", size] });
  if (fill) fillDisk(disk, fill);
  console.error(`  the disk holds ${Math.round(dataBytes(disk) / MB)} MB`);
  return disk;
}

const realDisk = (folder: string, bytes = REAL_BYTES) =>
  diskWith(folder, (root) => copyRealFiles(root, SYSTEM_FILES, bytes));

async function fragmentedDisk(folder: string) {
  const disk = await diskWith(folder, (root) => writeFragments(join(root, "fragments"), 100_000));
  // The loop device may have written the zeros between them.
  execFileSync("fallocate", ["--dig-holes", disk]);
  return disk;
}

const trips =
  (
    makeDisk: (folder: string, settings: Settings) => Promise<string>,
    trip: Partial<Trip> = { only: WITHOUT_TAR },
  ): Workload =>
  async (settings) => {
    const { folder, rounds, alone } = settings;
    return roundTrips({
      folder,
      rounds,
      cache: "warm",
      disk: await makeDisk(folder, settings),
      ...trip,
      ...(alone && { only: [OURS] }),
    });
  };
const real = (folder: string) => realDisk(folder);

export const WORKLOADS: Record<string, Workload> = {
  real: trips(real),
  "real-tar": trips(real, { only: [OURS, TAR] }),
  "real-cold": trips(real, { cache: "cold", only: WITHOUT_TAR }),
  floors: async ({ folder, rounds }) => floors(folder, await realDisk(folder), rounds),
  fresh: trips((folder) => diskWith(folder, null)),
  random: trips((folder) => diskWith(folder, (root) => writeRandom(join(root, "random"), 500 * MB))),
  fragments: trips(fragmentedDisk),
  terabyte: trips(async (folder) => {
    const disk = await diskWith(folder, (root) => writeRandom(join(root, "random"), 2 * MB));
    execFileSync("truncate", ["-s", "1T", disk]);
    return disk;
  }),
  image: async (settings) =>
    trips((folder) => realDisk(folder, 50 * MB), { image: await largeImage(500 * MB), only: WITHOUT_TAR })(settings),
  async chain(settings) {
    const disk = await realDisk(settings.folder, 50 * MB);
    const links = Array.from(
      { length: 10 },
      (_, index) => () => fillDisk(disk, (root) => writeRandom(join(root, `link${index}`), 2 * MB)),
    );
    return trips(async () => disk, { links, only: WITHOUT_TAR })(settings);
  },
  async xfs(settings) {
    const [image, folder] = [join(settings.folder, "xfs.img"), tempDir()];
    execFileSync("truncate", ["-s", "16G", image]);
    execFileSync("mkfs.xfs", ["-q", image]);
    const device = execFileSync("losetup", ["--find", "--show", "--direct-io=on", image]).toString().trim();
    execFileSync("mount", [device, folder]);
    try {
      return await trips(real)({ ...settings, folder });
    } finally {
      // Lazily, since this process keeps msb's database open.
      execFileSync("umount", ["--lazy", folder]);
      execFileSync("losetup", ["--detach", device]);
    }
  },
  /** With no device to wait for, the difference is all CPU. */
  async tmpfs(settings) {
    const folder = tempDir();
    execFileSync("mount", ["-t", "tmpfs", "tmpfs", folder]);
    try {
      return await trips(real)({ ...settings, folder });
    } finally {
      execFileSync("umount", ["--lazy", folder]);
    }
  },
  tenfold: trips(
    (folder) =>
      diskWith(
        folder,
        (root) =>
          Array.from({ length: 10 }, (_, copy) => copyRealFiles(join(root, `${copy}`), SYSTEM_FILES, REAL_BYTES)),
        "16G",
      ),
    { rounds: 1, only: [OURS] },
  ),
  many: ({ folder, rounds }) => manySnapshots(folder, rounds),
  crowd: ({ folder, rounds }) => crowd(folder, rounds),
  "prune-many": ({ folder }) => pruneMany(folder),
  "start-up": async ({ folder }) => startUp(folder),
  "sdk-small": ({ folder }) => smallCalls(folder),
  "sdk-real": async ({ folder }) => largeCalls(folder, await realDisk(folder), 1),
  "sdk-twenty": async ({ folder }) => largeCalls(folder, await realDisk(folder, 50 * MB), 20),
  "sdk-fragments": async ({ folder }) => largeCalls(folder, await fragmentedDisk(folder), 1),
  delta: ({ folder, rounds }) => deltas(folder, rounds),
  files: ({ folder, rounds }) => listing(folder, rounds),
  layered: async ({ folder, rounds }) => layeredCapture(folder, await realDisk(folder), rounds),
  "to-archive": async ({ folder, rounds }) => archiveCapture(folder, await realDisk(folder), rounds),
  commit: ({ folder, rounds }) => commits(folder, rounds),
  extract: ({ folder, rounds }) => extraction(folder, rounds),
  "whole-root": ({ folder, rounds }) => wholeRoot(folder, rounds),
  "million-files": ({ folder, rounds }) => millionFiles(folder, rounds),
  hit: ({ folder }) => profileHit(folder),
  async remote({ folder, rounds }) {
    const s3 = await startS3();
    try {
      const remotes = {
        "a folder": join(folder, "remote"),
        "S3 on this machine": s3.newRemote().url.replace(/\/$/, ""),
      };
      return await transfers(folder, await realDisk(folder, 500 * MB), rounds, remotes);
    } finally {
      await s3.stop();
    }
  },
  ...REMOTE_WORKLOADS,
};

/** Runs only when it is named. */
export const OWN_FILES = trips((folder, { files }) =>
  diskWith(folder, (root) => copyRealFiles(root, files, REAL_BYTES)),
);

/** What runs when no workload is named, in about five minutes. */
export const SHORT = ["real", "layered", "fresh", "start-up"];
