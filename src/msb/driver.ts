// Boots, runs, stops and removes sandboxes, by running the user's own `msb` program.
import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { stripVTControlCharacters } from "node:util";
import { configFile, type Home } from "./home.js";
import { findProgram, type Program } from "./program.js";

export interface Boot {
  readonly from: { readonly snapshot: string } | { readonly image: string; readonly diskMiB: number };
  readonly pullPolicy: "always" | "if-missing" | "never";
  readonly cpus: number;
  readonly memoryMiB: number;
  readonly network: boolean;
  /** A host folder that the guest can read. */
  readonly mount: { readonly host: string; readonly guest: string };
}

export interface RunningSandbox {
  /** Runs `sh` and gives its standard output. `root` overrides the image's user. */
  run(args: string[], env: Record<string, string>, root?: boolean): AsyncIterable<Uint8Array>;
  stop(): Promise<void>;
}

const STOP_SECONDS = "120";
/** msb 0.6 boots a snapshot only to run a command, and the image's own would write to the disk, or end. */
const IDLE = ["--entrypoint", "sh", "--", "-c", "while sleep 86400; do :; done"];
/** The input ends when this process does, however it dies. msb's sandboxes would run on. */
const STOP_WHEN_ORPHANED = 'read -r _; exec "$0" stop --force "$1"';

export async function driverFor(home: Home): Promise<Driver> {
  return new Driver(home, await findProgram(home));
}

export class Driver {
  readonly #program: Program;
  readonly #options: { readonly cwd: string; readonly env: NodeJS.ProcessEnv; readonly detached: true };
  /** Each sandbox's processes on this machine. */
  readonly #helpers = new Map<string, ChildProcess[]>();

  constructor(home: Home, program: Program) {
    const config = configFile();
    this.#program = program;
    this.#options = {
      // Before 0.7.6, msb counts the relative paths of its settings from the current folder.
      cwd: existsSync(config) ? dirname(config) : "/",
      env: { ...process.env, MSB_HOME: home.root, MSB_CONFIG_PATH: config, MSB_BACKEND: "local" },
      // Ctrl-C must not end a boot halfway, when there is a machine and no record of it.
      detached: true,
    };
    if (process.env.MSB_PATH) this.#options.env.MSB_PATH = program.path;
  }

  async boot(name: string, boot: Boot): Promise<RunningSandbox> {
    const watcher = spawn("/bin/sh", ["-c", STOP_WHEN_ORPHANED, this.#program.path, name], {
      ...this.#options,
      stdio: ["pipe", "ignore", "ignore"],
    });
    const helpers: ChildProcess[] = [watcher];
    this.#helpers.set(name, helpers);
    await once(watcher, "spawn");
    await this.#call(bootArguments(this.#program, name, boot));
    return {
      run: (args, env, root) => {
        const child = this.#start(["exec", "--quiet", "--stream", ...(root ? ["--user", "0"] : []), name, "--", "sh"]);
        // It stays when its caller has read enough: ending it would end a daemon that later commands may need.
        helpers.push(child);
        // Any user can read a command line, and a script can hold a secret.
        const words = ["env", ...Object.entries(env).map((pair) => pair.join("=")), "sh", ...args];
        child.stdin.end(`exec ${words.map(quoted).join(" ")} </dev/null\n`);
        return outputOf(child);
      },
      stop: () => this.#call(["stop", "--timeout", STOP_SECONDS, name]),
    };
  }

  /** Ends the sandbox if it runs. One that does not exist is no error. */
  async remove(name: string): Promise<void> {
    try {
      await this.#call(["remove", "--force", name]);
    } catch (error) {
      if (!/sandbox.* not found/i.test((error as Error).message)) throw error;
    } finally {
      for (const child of this.#helpers.get(name) ?? []) {
        child.kill("SIGKILL");
        for (const stream of child.stdio) stream?.destroy();
      }
      this.#helpers.delete(name);
    }
  }

  #start(args: string[]): ChildProcessWithoutNullStreams {
    const child = spawn(this.#program.path, args, this.#options);
    // One that ends without reading its input says why in its status.
    child.stdin.on("error", () => {});
    return child;
  }

  async #call(args: string[]): Promise<void> {
    const child = this.#start(args);
    child.stdin.end();
    child.stdout.resume();
    const problem = await problemOf(child);
    if (problem) throw new Error(problem);
  }
}

/** A boot asks for no environment or label, since `restore` takes none. Variables come with each command. */
function bootArguments({ version }: Program, name: string, boot: Boot): string[] {
  const { from, mount } = boot;
  const common = ["--quiet", "--name", name, "--cpus", String(boot.cpus), "--memory", `${boot.memoryMiB}M`];
  common.push("--volume", `${realpathSync(mount.host)}:${mount.guest}:ro`);
  if (!boot.network) common.push("--no-net");
  if ("image" in from)
    return ["create", from.image, "--root-disk", `${from.diskMiB}M`, "--pull", boot.pullPolicy, ...common];
  if (!version.startsWith("0.6.")) return ["restore", from.snapshot, ...common];
  return ["run", "--detach", "--from-snapshot", from.snapshot, "--pull", boot.pullPolicy, ...common, ...IDLE];
}

async function* outputOf(child: ChildProcessWithoutNullStreams): AsyncGenerator<Uint8Array> {
  const ended = problemOf(child);
  try {
    yield* child.stdout.iterator({ destroyOnReturn: false });
  } finally {
    child.stdout.resume();
  }
  const problem = await ended;
  if (problem) throw new Error(problem);
}

/** Waits for the process to end. Null if it succeeded. */
async function problemOf(child: ChildProcessWithoutNullStreams): Promise<string | null> {
  try {
    const [[status, signal], said] = await Promise.all([once(child, "close"), text(child.stderr)]);
    if (status === 0) return null;
    const words = stripVTControlCharacters(said)
      .replace(/^error: /gm, "")
      .replace(/\s+/g, " ")
      .trim();
    return words.slice(-2000) || `msb ended with ${signal ?? `status ${status}`}`;
  } catch (error) {
    return (error as Error).message;
  }
}

function quoted(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}
