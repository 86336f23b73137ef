import { SandboxNotFoundError } from "../errors.js";
import type { Home } from "./home.js";
import { loadRuntime, runtimeAt, translated } from "./runtime.js";

export interface Boot {
  readonly from: { readonly snapshot: string } | { readonly image: string; readonly diskMiB: number };
  readonly pullPolicy: "always" | "if-missing" | "never";
  readonly label: readonly [key: string, value: string];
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

/** All that msbsnap asks of msb itself. */
export interface Driver {
  boot(name: string, boot: Boot): Promise<RunningSandbox>;
  /** Ends the sandbox if it runs. One that does not exist is no error. */
  remove(name: string): Promise<void>;
}

export function driverFor(home: Home): Driver {
  loadRuntime();
  return {
    async boot(name, { from, pullPolicy, label, cpus, memoryMiB, network, mount }) {
      const builder = runtimeAt(home).Sandbox.builder(name);
      builder.label(...label).volume(mount.guest, (volume) => volume.bind(mount.host).readonly());
      builder.cpus(cpus).memory(memoryMiB).pullPolicy(pullPolicy);
      if ("snapshot" in from) builder.fromSnapshot(from.snapshot);
      else builder.image(from.image).rootDisk(from.diskMiB);
      if (!network) builder.disableNetwork();
      const sandbox = await builder.create().catch((error: unknown) => Promise.reject(translated(error)));
      return {
        async *run(args, env, root) {
          const handle = await sandbox.execStreamWith("sh", (options) => {
            options.args(args).envs(env).stdinNull();
            return root ? options.user("0") : options;
          });
          // For a command that cannot start, the package gives undefined.
          for (let event; (event = await handle.recv());) if ("data" in event) yield event.data;
        },
        stop: () => sandbox.stop(),
      };
    },
    async remove(name) {
      try {
        await (await runtimeAt(home).Sandbox.get(name)).destroy({ force: true });
      } catch (error) {
        if (!(translated(error) instanceof SandboxNotFoundError)) throw error;
      }
    },
  };
}
