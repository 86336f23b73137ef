// npm run bench -- [--rounds N] [--alone] [--touch-memory] [--out DIR] [--files DIR]... [all | WORKLOAD...]
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, release, totalmem } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { removeTempDirs, ROOT, tempDir } from "../test/support/home.js";
import { memoryTouched } from "./measure.js";
import { chart, markdown } from "./report.js";
import { OWN_FILES, SHORT, WORKLOADS } from "./workloads.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: "string", default: "3" },
    alone: { type: "boolean", default: false },
    "touch-memory": { type: "boolean", default: false },
    out: { type: "string", default: join(ROOT, ".cache/bench/results") },
    files: { type: "string", multiple: true, default: [] },
  },
});
const known = { ...WORKLOADS, own: OWN_FILES };
const chosen = positionals.length > 0 ? positionals : SHORT;
const names = chosen.flatMap((name) => (name === "all" ? Object.keys(WORKLOADS) : name));
const unknown = names.find((name) => !(name in known));
if (unknown) throw new Error(`There is no workload ${unknown}. Choose from: ${Object.keys(known).join(", ")}`);
if (process.getuid() !== 0) throw new Error("The benchmark mounts disks and drops the page cache. Run it as root.");

// Node reads extra certificates at every start, which has nothing to do with either tool.
for (const name of Object.keys(process.env))
  if (/^(MSB_|AWS_|NODE_EXTRA_CA_CERTS$)/.test(name)) delete process.env[name];

if (names.length > 1) {
  console.log(
    `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${release()}, Node ${process.version}\n`,
  );
  // A process for each, so that none inherits another's memory or threads.
  const flags = process.argv.slice(2).filter((argument) => !positionals.includes(argument));
  for (const name of names) execFileSync(process.execPath, [process.argv[1], ...flags, name], { stdio: "inherit" });
} else {
  const [name] = names;
  console.error(`${name}…`);
  if (values["touch-memory"]) memoryTouched.bytes = Math.floor(totalmem() / 4);
  try {
    const samples = await known[name]({ ...values, rounds: Number(values.rounds), folder: tempDir() });
    mkdirSync(values.out, { recursive: true });
    writeFileSync(join(values.out, `${name}.json`), JSON.stringify(samples));
    writeFileSync(join(values.out, `${name}.svg`), chart("Median time, shorter is better", samples));
    console.log(markdown(name, samples));
  } finally {
    removeTempDirs();
  }
}
