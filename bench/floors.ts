// What the machine takes for each part of the work alone, with every core busy where the part can use them.
import { closeSync, openSync, readSync, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { blake3 } from "@napi-rs/blake-hash";
import { Encoder, zstdDecoder } from "../src/archive/zstd.js";
import { homeWithSandbox } from "./disks.js";
import { measure, ours, record, type Samples, warm } from "./measure.js";

const CORES = availableParallelism();

function eachChunk(path: string, size: number, visit: (chunk: Buffer) => void) {
  const [fd, buffer] = [openSync(path, "r"), Buffer.alloc(size)];
  for (let count; (count = readSync(fd, buffer)) > 0;) visit(buffer.subarray(0, count));
  closeSync(fd);
}

function timed(work: () => void, divisor = 1) {
  const [started, cpu] = [performance.now(), process.cpuUsage()];
  work();
  const { user, system } = process.cpuUsage(cpu);
  return {
    seconds: (performance.now() - started) / 1000 / divisor,
    cpuSeconds: (user + system) / 1e6,
    peakMiB: Number.NaN,
  };
}

export async function floors(folder: string, disk: string, rounds: number) {
  const { home } = await homeWithSandbox(folder, { disk });
  const [plain, compressed, copy] = ["a.tar", "a.tar.zst", "copy"].map((name) => join(home, name));
  measure(ours("create", "s", "--from", "box"), home);
  for (const archive of [plain, compressed]) measure(ours("save", "s", archive), home);
  const samples: Samples = {};
  const add = (step: string, sample) => record(samples, step, "floor", sample);
  const never = new AbortController().signal;

  for (let round = 0; round < rounds; round++) {
    for (const archive of [plain, compressed]) warm(archive);
    add(
      `read and BLAKE3, one core's time over ${CORES}`,
      timed(() => eachChunk(plain, 65536, blake3), CORES),
    );
    add(
      `zstd at our setting, ${CORES} threads`,
      timed(() => {
        const encoder = new Encoder({ level: null, threads: CORES }, () => {}, never);
        eachChunk(plain, 1 << 20, (chunk) => encoder.write(chunk));
        encoder.end();
      }),
    );
    add(
      "zstd decoding, which is serial",
      timed(() => {
        const [decoder, output] = [zstdDecoder(27, never), Buffer.alloc(1 << 20)];
        eachChunk(compressed, 1 << 19, (chunk) => {
          for (let rest = chunk; rest.length > 0;) rest = rest.subarray(decoder.step(output, rest).consumed);
        });
      }),
    );
    add(
      "a raw synced write of the data",
      measure(["dd", `if=${plain}`, `of=${copy}`, "bs=32M", "oflag=direct", "conv=fsync", "status=none"]),
    );
    add(
      "a raw read of the data from the device",
      measure(["dd", `if=${copy}`, "of=/dev/null", "bs=32M", "iflag=direct", "status=none"]),
    );
    rmSync(copy);
  }
  rmSync(home, { recursive: true });
  return samples;
}
