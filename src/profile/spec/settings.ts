import { availableParallelism } from "node:os";
import ms, { type StringValue } from "ms";
import { ConfigError } from "../../errors.js";

const MEMORY_MIB_PER_CPU = 2048;
const MAX_CPUS = 255;

/** What the environment says about builds. */
export interface Settings {
  readonly epoch: string;
  readonly maxAgeMs: number;
  readonly cpus: number;
  readonly memoryMiB: number;
}

export function readSettings(): Settings {
  const cpus = setting(
    "SANDBOX_VCPUS",
    String(Math.min(2, availableParallelism())),
    (text) => (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_CPUS ? Number(text) : NaN),
    `a whole number from 1 to ${MAX_CPUS}`,
  );
  return {
    epoch: process.env.SANDBOX_SNAPSHOT_REBUILD_EPOCH?.trim() ?? "",
    maxAgeMs: setting(
      "SANDBOX_SNAPSHOT_FLOATING_MAX_AGE_MS",
      "7d",
      durationMs,
      'milliseconds, or a duration such as "12h" or "7d"',
    ),
    cpus,
    memoryMiB: cpus * MEMORY_MIB_PER_CPU,
  };
}

/** NaN for text that is no duration. */
export function durationMs(text: string): number {
  return Number(ms(text as StringValue));
}

function setting(name: string, fallback: string, parse: (text: string) => number, expected: string): number {
  const text = process.env[name]?.trim() || fallback;
  const value = parse(text);
  if (value >= 0) return value;
  throw new ConfigError(`${name} cannot be ${JSON.stringify(text)}`, `Set it to ${expected}.`);
}
