import { join } from "node:path";
import { registerHome } from "../os/owner.js";
import { absolutePath, type Config, readConfig } from "./config.js";

export { absolutePath };

/** Where msb keeps things. Every path is absolute. */
export interface Home {
  readonly root: string;
  readonly snapshots: string;
  readonly sandboxes: string;
  readonly cache: string;
  /** msbsnap's own state. */
  readonly state: string;
}

/** The home and the settings that msb itself would use now. */
export function currentSettings(): { home: Home; config: Config } {
  const config = readConfig(configFile());
  const root = config.home ?? defaultRoot();
  const folder = (name: "snapshots" | "sandboxes" | "cache"): string => config.paths?.[name] ?? join(root, name);
  const home = {
    root,
    snapshots: folder("snapshots"),
    sandboxes: folder("sandboxes"),
    cache: folder("cache"),
    state: join(root, "msbsnap"),
  };
  registerHome(Object.values(home));
  return { home, config };
}

export function configFile(): string {
  return absolutePath(process.env.MSB_CONFIG_PATH || join(defaultRoot(), "config.json"));
}

function defaultRoot(): string {
  return absolutePath(process.env.MSB_HOME || "~/.microsandbox");
}

/** A home for work that is thrown away, whatever the settings say. */
export function scratchHome(root: string): Home {
  const [snapshots, sandboxes] = [join(root, "snapshots"), join(root, "sandboxes")];
  return { root, snapshots, sandboxes, cache: join(root, "cache"), state: join(root, "msbsnap") };
}
