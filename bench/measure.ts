import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BIN } from "../test/support/process.js";
import { msbBinary, type MsbVersion } from "../test/support/msb.js";

export interface Sample {
  seconds: number;
  cpuSeconds: number;
  peakMiB: number;
  bytes?: number;
}

/** Samples by step, then by contender. */
export type Samples = Record<string, Record<string, Sample[]>>;

export const OURS = "msbsnap";
export const VERSIONS: MsbVersion[] = ["0.6.18", "0.7.2"];
export const ours = (...args: string[]) => [process.execPath, BIN, ...args];
export const theirs = (version: MsbVersion, ...args: string[]) => [msbBinary(version), "snapshot", ...args];
export const shell = (script: string, ...args: string[]) => ["bash", "-o", "pipefail", "-c", script, "bench", ...args];

/**
 * A virtual machine may give its free memory back to its host, and then a new page of cache costs ten times as much.
 * With `bytes` above zero, that much is touched and freed just before each timed process, which takes that cost away.
 */
export const memoryTouched = { bytes: 0 };

/** Times one whole process, which has to succeed. Earlier writes are flushed first, so that it does not pay for them. */
export function measure(command: string[], home?: string): Sample & { stdout: string } {
  execFileSync("sync");
  if (memoryTouched.bytes > 0) execFileSync("python3", ["-c", `b"x" * ${memoryTouched.bytes}`]);
  const started = performance.now();
  const { status, stdout, stderr } = spawnSync("time", ["-f", "\n%U %S %M", ...command], {
    env: { ...process.env, ...(home && { MSB_HOME: home }) },
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  const seconds = (performance.now() - started) / 1000;
  if (status !== 0) throw new Error(`${command.join(" ")} failed:\n${stderr}`);
  const [user, system, peakKiB] = stderr.trim().split("\n").at(-1).split(" ").map(Number);
  return { seconds, cpuSeconds: user + system, peakMiB: peakKiB / 1024, stdout };
}

export function record(
  samples: Samples,
  step: string,
  contender: string,
  { seconds, cpuSeconds, peakMiB, bytes }: Sample,
) {
  ((samples[step] ??= {})[contender] ??= []).push({ seconds, cpuSeconds, peakMiB, bytes });
}

/** Each round starts with the next contender, so that none always runs first. */
export function* interleaved<Contender>(contenders: Contender[], rounds: number) {
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < contenders.length; turn++) yield contenders[(round + turn) % contenders.length];
  }
}

/** Times commands that need no set-up between runs. */
export function compare(samples: Samples, step: string, rounds: number, commands: Record<string, () => Sample>) {
  for (const [name, run] of interleaved(Object.entries(commands), rounds)) record(samples, step, name, run());
}

export function filesUnder(path: string) {
  if (!existsSync(path)) return [];
  const all = statSync(path).isDirectory()
    ? readdirSync(path, { recursive: true }).map((name) => join(path, String(name)))
    : [path];
  return all.filter((file) => statSync(file).isFile());
}

/** Reads the data of these files into the page cache, and not their holes. */
export function warm(path: string) {
  execFileSync("tar", ["-S", "-P", "-cf", "/dev/zero", ...filesUnder(path)]);
}

export function dropCaches() {
  execFileSync("sync");
  writeFileSync("/proc/sys/vm/drop_caches", "3");
  // The programs themselves are not what is being measured cold.
  for (const program of [process.execPath, ...VERSIONS.map(msbBinary)]) readFileSync(program);
  measure(ours("--version"));
}

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}
