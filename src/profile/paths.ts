import { join } from "node:path";
import type { Home } from "../msb/home.js";

/** Users' recipes. Unlike everything else here, they cannot be made again. */
export const workspacesDatabase = (home: Home): string => join(home.state, "workspaces.db");

/** A file for each profile and Workspace, about the snapshots that it has had. */
export const historyFolder = (home: Home): string => join(home.state, "profiles/history");

/** What the builds now running copy into their sandboxes. */
export const buildersFolder = (home: Home): string => join(home.state, "profiles/builders");

/** The last builds of one Workspace or profile, by recipe. */
export const attemptsFolder = (home: Home, owner: string): string => join(home.state, "profiles/attempts", owner);

export const buildFile = (home: Home, hash: string, kind: "entry" | "failure" | "lock" | "holder" | "log"): string =>
  join(home.state, "profiles/builds", `${hash}.${kind}`);
