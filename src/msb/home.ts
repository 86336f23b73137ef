import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { registerHome } from "../os/owner.js";
import { type Config, readConfig } from "./config.js";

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
  const defaultRoot = absolutePath(process.env.MSB_HOME || "~/.microsandbox");
  const config = readConfig(process.env.MSB_CONFIG_PATH || join(defaultRoot, "config.json"));
  const root = absolutePath(config.home ?? defaultRoot);
  const folder = (name: "snapshots" | "sandboxes" | "cache"): string =>
    absolutePath(config.paths?.[name] ?? join(root, name));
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

export function absolutePath(path: string): string {
  return resolve(path.replace(/^~(?=\/|$)/, homedir));
}
