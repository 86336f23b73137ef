import { rename } from "node:fs/promises";
import { join } from "node:path";
import type { Plan } from "../spec/plan.js";
import { commandLine } from "../spec/stage.js";
import type { Steps, Versions } from "./steps.js";
import { type Guest, INPUT_MOUNT } from "./guest.js";
import { download, stageFile } from "./inputs.js";
import { type BuildLog, type Step, StepProblem } from "./log.js";
import { PACKAGE_MANAGERS, type PackageManager } from "./packages.js";

// A snapshot holds no environment, so the prefix has to be one that is on every PATH already.
const NPM_PREFIX = "/usr/local";

const COPY_FILE = 'mkdir -p "${2%/*}/"; rm -f "$2"; cp "$1" "$2"; chmod "$3" "$2"';
// By default npm 12 skips install scripts and still succeeds, and refuses git and URL versions. These are variables
// because an npm that does not know them passes over them.
const NPM_INSTALL = `cache=/var/tmp/msbsnap-npm
export npm_config_dangerously_allow_all_scripts=true npm_config_allow_git=all npm_config_allow_remote=all
npm install --global --prefix ${NPM_PREFIX} --cache $cache --ignore-scripts=false --no-audit --no-fund --no-update-notifier -- "$@"
rm -rf $cache`;

export function profileSteps(plan: Plan): Steps {
  return {
    async prepare(log, inputs) {
      for (const [index, file] of plan.files.entries()) {
        await log.step(`read ${file.source}`, (step) => stageFile(file, join(inputs, `file-${index}`), step));
      }
      for (const item of plan.downloads) {
        const target = join(inputs, item.sha256);
        await log.step(`download ${item.url}`, (step) => download(item, target, plan.diskMiB * 2 ** 20, step));
      }
    },

    async run(log, guest, inputs) {
      for (const [index, { path, executable }] of plan.files.entries()) {
        const args = [`${INPUT_MOUNT}/file-${index}`, path, executable ? "755" : "644"];
        await log.step(`copy ${path}`, (step) => guest.run(step, { script: COPY_FILE, args, root: true }));
      }
      const versions = { ...(await installSystem(plan, log, inputs, guest)), ...(await installNpm(plan, log, guest)) };
      for (const [index, command] of plan.postinstall.entries()) {
        await log.step(`postinstall ${index + 1}: ${commandLine(command).slice(0, 200)}`, (step) =>
          guest.run(step, { script: 'exec "$@"', args: [command.cmd, ...command.args], root: command.sudo }),
        );
      }
      return versions;
    },
  };
}

async function installSystem(plan: Plan, log: BuildLog, inputs: string, guest: Guest): Promise<Versions> {
  if (plan.system.length + plan.downloads.length === 0) return {};
  const manager = await log.step("find the package manager", (step) => findManager(step, guest));
  const versions: Versions = {};

  if (plan.system.length > 0) {
    await log.step("install system packages", async (step) => {
      await guest.run(step, { script: manager.install, args: plan.system, root: true });
      const script = `for name; do version=$(${manager.version} 2>/dev/null) || continue; echo $name $version; done`;
      for (const line of await guest.ask(step, { script, args: plan.system, root: true })) {
        // A virtual package has no version of its own.
        const [name, version] = line.split(" ");
        if (version) versions[`system ${name}`] = version;
      }
    });
  }
  if (plan.downloads.length > 0) {
    await log.step("install downloaded packages", async (step) => {
      const args: string[] = [];
      for (const { sha256 } of plan.downloads) {
        const name = `${sha256}.${manager.extension}`;
        await rename(join(inputs, sha256), join(inputs, name));
        args.push(`${INPUT_MOUNT}/${name}`);
      }
      await guest.run(step, { script: manager.installFiles, args, root: true });
    });
  }
  return versions;
}

async function findManager(step: Step, guest: Guest): Promise<PackageManager> {
  const args = Object.keys(PACKAGE_MANAGERS);
  const script = 'for name; do if command -v "$name" >/dev/null; then echo "$name"; break; fi; done';
  const [found = ""] = await guest.ask(step, { script, args, root: true });
  const manager = PACKAGE_MANAGERS[found];
  if (!manager) throw new StepProblem(`found none of ${args.join(", ")} in the image`);
  return manager;
}

async function installNpm(plan: Plan, log: BuildLog, guest: Guest): Promise<Versions> {
  if (plan.npm.length === 0) return {};
  return log.step("install npm packages", async (step) => {
    const args = plan.npm.map((item) => `${item.package}@${item.version}`);
    await guest.run(step, { script: NPM_INSTALL, args, root: true });
    const versions: Versions = {};
    for (const item of plan.npm) {
      const manifest = `${NPM_PREFIX}/lib/node_modules/${item.package}/package.json`;
      const lines = await guest.ask(step, { script: 'cat "$1"', args: [manifest], root: true });
      const { version } = JSON.parse(lines.join("")) as { version?: unknown };
      if (typeof version === "string") versions[`npm ${item.package}`] = version;
    }
    return versions;
  });
}
