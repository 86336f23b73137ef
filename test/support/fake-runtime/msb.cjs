#!/usr/bin/env node
// Stands in for the msb program during a build. See ../fake-builder.ts.
const { execFileSync, spawn } = require("node:child_process");
const fs = require("node:fs");
const { join } = require("node:path");
const { parseArgs } = require("node:util");

const home = process.env.MSB_HOME;
const options = Object.fromEntries([
  ..."name cpus memory volume root-disk pull from-snapshot entrypoint user timeout"
    .split(" ")
    .map((name) => [name, { type: "string" }]),
  ..."quiet no-net detach stream force json".split(" ").map((name) => [name, { type: "boolean" }]),
]);
const { values: flags, positionals } = parseArgs({ options, allowPositionals: true });
const [command, subject] = positionals;
const name = flags.name ?? subject ?? "";
const folder = join(home, "sandboxes", name);
const guest = join(folder, "root/upper");

const note = (event) => fs.appendFileSync(process.env.FAKE_BUILDER_EVENTS, `${JSON.stringify(event)}\n`);

function fail(problem) {
  console.error(`error: ${problem}`);
  process.exit(1);
}

function sql(statement, ...values) {
  fs.mkdirSync(join(home, "db"), { recursive: true });
  const database = require("./sqlite.cjs").openDatabase(join(home, "db/msb.db"));
  database.exec(`PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS sandbox (id INTEGER PRIMARY KEY, name TEXT, status TEXT, config TEXT);
    CREATE TABLE IF NOT EXISTS run (id INTEGER PRIMARY KEY, sandbox_id, pid, terminated_at)`);
  database.prepare(statement).run(...values);
  database.close();
}

function imageOf(fromSnapshot) {
  if (fromSnapshot) {
    const { image } = JSON.parse(fs.readFileSync(join(fromSnapshot, "snapshot.json")));
    return { ref: image.reference, ...image };
  }
  const file = fs.readdirSync(join(home, "cache/manifests")).find((entry) => entry.endsWith(".json"));
  const { manifest_digest } = JSON.parse(fs.readFileSync(join(home, "cache/manifests", file)));
  return { ref: subject, manifest_digest };
}

/** The host command that stands for one of the build's scripts. */
function standIn(script) {
  const inputs = fs.readlinkSync(join(folder, "inputs"));
  if (script === 'exec "$@"') return script;
  if (script.includes("exec bash")) return `cd "${guest}/workspace"; exec bash -euo pipefail -c "$1"`;
  if (script.includes("cp -RP")) return `mkdir "${guest}/workspace"; cp -RP "${inputs}/repos" "${guest}/workspace"`;
  if (script.includes("command -v")) return "echo apt-get";
  if (script.includes("dpkg-query")) return 'for name; do echo $name "${FAKE_BUILDER_VERSION:-1.0.0}"; done';
  if (script === 'cat "$1"') return 'echo "{\\"version\\":\\"${FAKE_BUILDER_VERSION:-1.0.0}\\"}"';
  return ":";
}

function boot() {
  const fromSnapshot = command === "restore" ? subject : flags["from-snapshot"];
  note({ event: "boot", ...flags, image: fromSnapshot ? undefined : subject, fromSnapshot });
  if (process.env.FAKE_BUILDER_BOOT_ERROR) fail(process.env.FAKE_BUILDER_BOOT_ERROR);
  if (!fromSnapshot && flags.pull !== "never") {
    fs.cpSync(join(process.env.FAKE_BUILDER_REGISTRY, "cache"), join(home, "cache"), { recursive: true });
  }
  for (const path of [guest, join(folder, "pids")]) fs.mkdirSync(path, { recursive: true });
  fs.symlinkSync(flags.volume.split(":")[0], join(folder, "inputs"));
  const { ref, manifest_digest } = imageOf(fromSnapshot);
  const config = JSON.stringify({ image: { Oci: { reference: ref } }, manifest_digest, labels: {} });
  sql("INSERT INTO sandbox (name, status, config) VALUES (?, 'Running', ?)", name, config);
}

function exec() {
  const quoted = fs.readFileSync(0, "utf8").matchAll(/'((?:[^']|'\\'')*)'/g);
  const words = [...quoted].map(([, word]) => word.replaceAll("'\\''", "'"));
  const at = words.indexOf("-c") + 4;
  note({ event: "exec", script: words[at], args: words.slice(at + 2), user: flags.user, argv: process.argv });
  const [program, ...args] = words.with(at, standIn(words[at]));
  const child = spawn(program, args, { cwd: guest, stdio: ["ignore", "inherit", "ignore"], detached: true });
  fs.writeFileSync(join(folder, "pids", String(child.pid)), "");
  child.on("exit", (status) => (process.exitCode = status ?? 137));
}

function endProcesses() {
  for (const pid of fs.readdirSync(join(folder, "pids"))) {
    try {
      process.kill(-pid, "SIGKILL");
    } catch {
      // It has ended.
    }
  }
}

function stop() {
  endProcesses();
  if (flags.force) return;
  const disk = join(folder, "upper.ext4");
  if (!fs.existsSync(join(guest, "workspace"))) fs.writeFileSync(disk, require("node:crypto").randomBytes(65536));
  else execFileSync("mkfs.ext4", ["-q", "-b", "4096", "-d", join(folder, "root"), disk, "16M"]);
  sql("UPDATE sandbox SET status = 'Stopped' WHERE name = ?", name);
}

function remove() {
  if (process.env.FAKE_BUILDER_DESTROY_ERROR) fail(process.env.FAKE_BUILDER_DESTROY_ERROR);
  endProcesses();
  fs.rmSync(folder, { recursive: true });
  sql("DELETE FROM sandbox WHERE name = ?", name);
}

const migration = process.env.FAKE_BUILDER_MIGRATION;
const baseline = migration
  ? { msb_version: "0.7.2", migrations: [migration] }
  : { msb_version: "0.6.18", migrations: [] };
if (command === "__schema-baseline") console.log(JSON.stringify(baseline));
else if (command === "create" || command === (migration ? "restore" : "run")) boot();
else if (!fs.existsSync(folder)) fail(`sandbox not found: ${name}`);
else ({ exec, stop, remove })[command]();
