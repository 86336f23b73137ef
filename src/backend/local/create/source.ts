// What a capture is taken from, and how it is held still.
import { existsSync } from "node:fs";
import type { LayerFile } from "../../../disk/layers.js";
import { FileNotFoundError } from "../../../errors.js";
import { resolveImage } from "../../../image/cache.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import { configOf, type SandboxConfig } from "../../../msb/sandbox-config.js";
import { rootDiskLayers } from "../../../msb/sandbox-disks.js";
import { type SandboxInfo, withLineageLock, withStoppedSandbox } from "../../../msb/sandboxes.js";
import type { CreateRequest } from "../../backend.js";

export interface Source extends SandboxConfig {
  /** Null for a disk file that the user named. */
  readonly sandbox: SandboxInfo | null;
  /** Those of the root disk, oldest first. */
  readonly layers: readonly LayerFile[];
}

/** Runs `work` while the source is held still. Captures of one sandbox in generation 0.7 take turns, as msb's do. */
export async function withSource<Result>(
  home: Home,
  { source, signal }: CreateRequest,
  generation: "0.6" | "0.7",
  work: (source: Source) => Promise<Result>,
): Promise<Result> {
  if (source.kind === "disk") return work(diskSource(home, absolutePath(source.file), source.image));
  const capture = (): Promise<Result> =>
    withStoppedSandbox(home, source.name, signal, async (sandbox) => {
      const config = configOf(sandbox);
      return work({ ...config, sandbox, layers: await rootDiskLayers(sandbox, config.layout) });
    });
  return generation === "0.7" ? withLineageLock(home, source.name, signal, capture) : capture();
}

function diskSource(home: Home, path: string, image: string): Source {
  if (!existsSync(path)) throw new FileNotFoundError(`${path} does not exist`, "Name a raw or qcow2 disk image.");
  return {
    sandbox: null,
    layers: [{ path, format: "raw" }],
    image: resolveImage(home, image),
    layout: "managed",
    user: null,
    ownedVolumes: [],
    externalMounts: [],
  };
}
