import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { ROOT } from "../test/support/home.js";
import { ENVIRONMENTS, type Kind } from "./environments.js";
import type { Samples } from "./measure.js";
import { rebuildOverLink, rebuildSizes, rebuildTimes } from "./rebuilds.js";
import { crowdedRemote, largeSnapshot } from "./remote-memory.js";
import type { Settings } from "./workloads.js";

const withPeers = (workload: typeof rebuildSizes, kind: Kind) => (settings: Settings) => {
  execFileSync(join(ROOT, "scripts/install-peers"), { stdio: ["ignore", 2, 2] });
  return workload(kind, settings);
};

export const REMOTE_WORKLOADS: Record<string, (settings: Settings) => Promise<Samples>> = {
  ...Object.fromEntries(
    Object.keys(ENVIRONMENTS).flatMap((kind: Kind) => [
      [`sizes-${kind}`, withPeers(rebuildSizes, kind)],
      [`rebuild-${kind}`, withPeers(rebuildTimes, kind)],
    ]),
  ),
  "rebuild-s3": withPeers(rebuildOverLink, "npm"),
  "remote-large": largeSnapshot,
  "remote-crowded": crowdedRemote,
};
