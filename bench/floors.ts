// The four steps beside the least that each could take: its slowest part alone, with every core busy where the part can
// use them, after the start of Node.
import {
  closeSync,
  constants,
  fsyncSync,
  ftruncateSync,
  openSync,
  readFileSync,
  readSync,
  rmSync,
  writeSync,
} from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { Encoder, zstdDecoder } from "../src/archive/zstd.js";
import type { Piece } from "../src/disk/disk.js";
import { withSources } from "../src/disk/source-file.js";
import { BLOCK, LEAF_SIZE } from "../src/disk/units.js";
import { addressOf, prepareForDevice } from "../src/os/system.js";
import { bytesOf, planBatches } from "../src/pipeline/batch.js";
import { withBatchMemory } from "../src/pipeline/batch-memory.js";
import { blake3 } from "../src/pipeline/blake3.js";
import { homeWithSandbox } from "./disks.js";
import { measure, OURS, ours, record, type Sample, type Samples } from "./measure.js";
import { ALL_FOUR, roundTrips } from "./round-trip.js";

const CORES = availableParallelism();
const never = new AbortController().signal;

function* chunksOf(bytes: Buffer, size: number) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

function timed(work: () => void): Sample {
  const [started, cpu] = [performance.now(), process.cpuUsage()];
  work();
  const { user, system } = process.cpuUsage(cpu);
  return { seconds: (performance.now() - started) / 1000, cpuSeconds: (user + system) / 1e6, peakMiB: Number.NaN };
}

/** Writes a disk's runs past the page cache, from memory that stays the same, and reads them back. */
function deviceTimes(path: string, size: number, pieces: readonly Piece[]) {
  return withBatchMemory(async (memory) => {
    const runs = [...planBatches(pieces)].flatMap((plan) => plan.runs);
    const fd = openSync(path, constants.O_RDWR | constants.O_CREAT | constants.O_DIRECT);
    ftruncateSync(fd, size);
    memory.fill(1);
    const write = timed(() => {
      for (const run of runs) writeSync(fd, bytesOf(memory, run), 0, run.length, run.offset);
      fsyncSync(fd);
    });
    const read = timed(() => runs.forEach((run) => readSync(fd, bytesOf(memory, run), 0, run.length, run.offset)));
    closeSync(fd);
    rmSync(path);
    return { write, read };
  });
}

function processorTimes(plain: Buffer, compressed: Buffer) {
  const leaf = plain.subarray(0, LEAF_SIZE);
  const hash = timed(() => {
    for (let done = 0; done < plain.length; done += LEAF_SIZE) blake3(leaf);
  });
  const encode = timed(() => {
    const encoder = new Encoder({ level: null, threads: CORES }, () => {}, never);
    for (const chunk of chunksOf(plain, 1 << 20)) encoder.write(chunk);
    encoder.end();
  });
  const decode = timed(() => {
    const [decoder, output] = [zstdDecoder(27, never), Buffer.alloc(1 << 20)];
    for (let rest = compressed; rest.length > 0;) rest = rest.subarray(decoder.step(output, rest).consumed);
  });
  return { hash, encode, decode };
}

export async function floors(folder: string, disk: string, rounds: number) {
  const { home } = await homeWithSandbox(folder, { disk });
  measure(ours("create", "s", "--from", "box"), home);
  const [plain, compressed] = ["a.tar", "a.tar.zst"].map((name) => {
    measure(ours("save", "s", join(home, name)), home);
    const bytes = readFileSync(join(home, name));
    // Or each fork would copy its page tables, and the timed process would pay for that.
    prepareForDevice(bytes.subarray(BLOCK - (addressOf(bytes) % BLOCK), -BLOCK));
    return bytes;
  });
  const { size, pieces } = await withSources((sources) => sources.open(join(home, "snapshots/s/upper.ext4")));
  const samples: Samples = {};

  for (let round = 0; round < rounds; round++) {
    const trip = await roundTrips({ folder, disk, rounds: 1, cache: "warm", only: [OURS] });
    const start = measure([process.execPath, "-e", "0"]);
    const { write, read } = await deviceTimes(join(home, "copy"), size, pieces);
    const { hash, encode, decode } = processorTimes(plain, compressed);
    // Save and load each hash twice: the Merkle tree, and the archive's own hash.
    const withHashes = ({ cpuSeconds }: Sample) => (cpuSeconds + 2 * hash.cpuSeconds) / CORES;
    const steps = {
      create: start.seconds + write.seconds,
      save: start.seconds + withHashes(encode),
      load: start.seconds + Math.max(decode.seconds, withHashes(decode), write.seconds),
      verify: start.seconds + Math.max(read.seconds, hash.seconds / CORES),
    };
    const all = Object.values(steps).reduce((sum, seconds) => sum + seconds);
    for (const [step, seconds] of Object.entries({ ...steps, [ALL_FOUR]: all })) {
      record(samples, step, OURS, trip[step][OURS][0]);
      record(samples, step, "floor", { seconds, cpuSeconds: Number.NaN, peakMiB: Number.NaN });
    }
    for (const [part, sample] of Object.entries({
      "one BLAKE3 pass, on one core": hash,
      [`zstd at our setting, on ${CORES} threads`]: encode,
      "zstd decoding, which is serial": decode,
      "a synced write of the data": write,
      "a read of the data from the device": read,
    }))
      record(samples, part, "alone", sample);
  }
  rmSync(home, { recursive: true });
  return samples;
}
