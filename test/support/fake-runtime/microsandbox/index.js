// Stands in for the microsandbox package during a build. See ../../fake-builder.ts.
const { execFileSync, spawn } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const fs = require("node:fs");
const { join } = require("node:path");
const { openDatabase } = require("../sqlite.cjs");

const note = (event) => fs.appendFileSync(process.env.FAKE_BUILDER_EVENTS, `${JSON.stringify(event)}\n`);
const running = new Map();
let currentHome;

/** Notes each setter's first argument under its name. */
function recorder(settings, methods = {}) {
  const proxy = new Proxy(methods, {
    get: (_, name) =>
      methods[name] ??
      ((first, configure) => {
        settings[name] = first ?? true;
        if (typeof configure === "function") configure(proxy);
        return proxy;
      }),
  });
  return proxy;
}

function sql(home, statement, ...values) {
  fs.mkdirSync(join(home, "db"), { recursive: true });
  const database = openDatabase(join(home, "db/msb.db"));
  database.exec("CREATE TABLE IF NOT EXISTS sandbox (id INTEGER PRIMARY KEY, name TEXT, status TEXT, config TEXT)");
  database.exec("CREATE TABLE IF NOT EXISTS run (id INTEGER PRIMARY KEY, sandbox_id, pid, terminated_at)");
  database.prepare(statement).run(...values);
  database.close();
}

function imageOf(home, { image, fromSnapshot }) {
  if (fromSnapshot) return JSON.parse(fs.readFileSync(join(fromSnapshot, "snapshot.json"))).image;
  const [file] = fs.readdirSync(join(home, "cache/manifests"));
  const { manifest_digest } = JSON.parse(fs.readFileSync(join(home, "cache/manifests", file)));
  return { ref: image, manifest_digest };
}

/** The host command that stands for one of the build's scripts. */
function standIn(script, guest, inputs) {
  if (script === 'exec "$@"') return script;
  if (script.includes("exec bash")) return `cd "${guest}/workspace"; exec bash -euo pipefail -c "$1"`;
  if (script.includes("cp -RP")) return `mkdir "${guest}/workspace"; cp -RP "${inputs}/repos" "${guest}/workspace"`;
  if (script.includes("command -v")) return "echo apt-get";
  if (script.includes("dpkg-query")) return 'for name; do echo $name "${FAKE_BUILDER_VERSION:-1.0.0}"; done';
  if (script === 'cat "$1"') return 'echo "{\\"version\\":\\"${FAKE_BUILDER_VERSION:-1.0.0}\\"}"';
  return ":";
}

function create(name, settings) {
  note({ event: "boot", name, ...settings });
  if (process.env.FAKE_BUILDER_BOOT_ERROR) throw new Error(process.env.FAKE_BUILDER_BOOT_ERROR);
  const home = currentHome;
  if (settings.pullPolicy !== "never" && !settings.fromSnapshot) {
    fs.cpSync(join(process.env.FAKE_BUILDER_REGISTRY, "cache"), join(home, "cache"), { recursive: true });
  }
  const folder = join(home, "sandboxes", name);
  const guest = join(folder, "root/upper");
  fs.mkdirSync(guest, { recursive: true });
  const { ref, manifest_digest } = imageOf(home, settings);
  const config = JSON.stringify({ image: { Oci: { reference: ref } }, manifest_digest, labels: {} });
  sql(home, "INSERT INTO sandbox (name, status, config) VALUES (?, 'Running', ?)", name, config);
  running.set(name, []);

  return {
    async execStreamWith(program, configure) {
      const options = {};
      configure(recorder(options));
      const script = options.args[4];
      note({ event: "exec", name, script, args: options.args.slice(6), user: options.user });
      const child = spawn(program, options.args.with(4, standIn(script, guest, settings.bind)), {
        cwd: guest,
        env: { ...process.env, ...options.envs },
        stdio: ["ignore", "pipe", "ignore"],
        detached: true,
      });
      running.get(name).push(child);
      const output = child.stdout[Symbol.asyncIterator]();
      return { recv: () => output.next().then(({ done, value }) => (done ? null : { kind: "stdout", data: value })) };
    },
    async stop() {
      const disk = join(folder, "upper.ext4");
      if (!fs.existsSync(join(guest, "workspace"))) fs.writeFileSync(disk, randomBytes(65536));
      else execFileSync("mkfs.ext4", ["-q", "-b", "4096", "-d", join(folder, "root"), disk, "16M"]);
      sql(home, "UPDATE sandbox SET status = 'Stopped' WHERE name = ?", name);
    },
  };
}

function destroy(home, name) {
  if (process.env.FAKE_BUILDER_DESTROY_ERROR) throw new Error(process.env.FAKE_BUILDER_DESTROY_ERROR);
  for (const child of running.get(name) ?? []) {
    try {
      process.kill(-child.pid, "SIGKILL");
    } catch {
      // It has ended.
    }
  }
  fs.rmSync(join(home, "sandboxes", name), { recursive: true });
  sql(home, "DELETE FROM sandbox WHERE name = ?", name);
}

exports.defaultBackendKind = () => "local";
exports.defaultBackendInfo = () => ({ kind: "local", source: "default" });
exports.setDefaultBackend = () => void (currentHome = process.env.MSB_HOME);
exports.SandboxHandle = class {};
exports.Sandbox = Object.assign(class {}, {
  builder(name) {
    const settings = {};
    return recorder(settings, { create: async () => create(name, settings) });
  },
  async get(name) {
    const home = currentHome;
    if (!fs.existsSync(join(home, "sandboxes", name))) throw new Error(`[SandboxNotFound] no sandbox ${name}`);
    return { destroy: async () => destroy(home, name) };
  },
});
