import { join } from "node:path";
import type { DiskReader } from "../disk/extents.js";
import { flatten } from "../disk/layers.js";
import { type Sources, withSources } from "../disk/source-file.js";
import { Guest, type GuestSetup } from "../guestfs/overlay/guest.js";
import { blockingReader } from "../guestfs/reader.js";
import type { ImageId } from "../image/health.js";
import type { Home } from "../msb/home.js";
import { type OpenSnapshot, openSnapshot } from "./open.js";
import type { Target } from "./resolve.js";

type ImageRoot = ReturnType<GuestSetup["openImage"]>;

/**
 * Reads the files of a snapshot of any generation. Guests that are open together and share `images` share the nodes of
 * a common image, by which a comparison knows to pass over them.
 */
export function withGuest<Result>(
  home: Home,
  target: Target,
  signal: AbortSignal | undefined,
  use: (guest: Guest, snapshot: OpenSnapshot) => Promise<Result>,
  images = new Map<string, ImageRoot>(),
): Promise<Result> {
  return withSources(async (sources) => {
    const snapshot = await openSnapshot(home, target, sources, signal);
    const { image, rootLayout } = snapshot.descriptor;
    const openImage = (): ImageRoot => {
      const root = images.get(image.manifestDigest) ?? openImageRoot(home, image, sources, signal);
      images.set(image.manifestDigest, root);
      return root;
    };
    const disk = blockingReader(await flatten(snapshot.layers, signal), signal);
    return use(await Guest.open(disk, { flat: rootLayout === "flat", openImage, signal }), snapshot);
  }, "parts");
}

async function openImageRoot(home: Home, id: ImageId, sources: Sources, signal?: AbortSignal): ImageRoot {
  const { errorOf, ImageHealth } = await import("../image/health.js");
  const health = new ImageHealth(home);
  const fault = health.quickFault(id);
  // A misplaced VMDK only stops a boot.
  if (fault && fault.kind !== "misplaced") return errorOf(fault);
  const files = health.find(id)?.image.objects ?? [];
  if (files.length < 2) return undefined;
  const devices: DiskReader[] = [];
  for (const file of files) devices.push(blockingReader(await sources.open(join(home.cache, file), signal), signal));
  return (await import("../guestfs/erofs/filesystem.js")).openErofs(devices, signal);
}
