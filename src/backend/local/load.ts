import { existsSync } from "node:fs";
import { join } from "node:path";
import { contentsOf } from "../../archive/contents.js";
import { imageFileOf } from "../../archive/layout.js";
import { imagesOf } from "../../archive/proof.js";
import { receive, type ReceivePlan } from "../../archive/receive.js";
import { storedSizeOf } from "../../archive/tar-format.js";
import { checkNewName } from "../../artifact/names.js";
import { withSources } from "../../disk/source-file.js";
import { Staging, withStaging } from "../../disk/staging.js";
import { absolutePath, type Home } from "../../msb/home.js";
import type { SnapshotRecord } from "../backend.js";
import { openDeltaBase } from "./bases.js";
import type { ArchiveInput, LoadOptions } from "./contract.js";
import { checkExpected, parseExpected } from "./expect.js";
import { planImage } from "./install-image.js";
import { Placement } from "./placement.js";
import { unpack, type Unpacked } from "./unpack.js";

/** Less is written sooner than a copy of it could be looked for. */
const BYTES_WORTH_SPARING = 16 << 20;

/** Nothing gets a name until the whole archive has passed every check. */
export async function load(
  home: Home,
  archive: ArchiveInput,
  dest: string | undefined,
  options: LoadOptions,
): Promise<SnapshotRecord> {
  options.signal?.throwIfAborted();
  if (options.name !== undefined) checkNewName(options.name);
  const expected = parseExpected(options.expect);
  const folder = dest === undefined ? home.snapshots : absolutePath(dest);
  // The cache may be on another filesystem.
  let imageStaging: Staging | undefined;

  const work = withStaging(folder, async (staging) => {
    const placement = new Placement(home, folder, staging, options);
    const destination: ReceivePlan["destination"] = async (kind, member, owner) => {
      const { path } = member;
      const worthSparing = owner && (kind === "file-delta" || storedSizeOf(member) > BYTES_WORTH_SPARING);
      if (kind !== "image-object")
        return worthSparing && (await placement.borrowDisk(owner)) ? null : staging.newPath();
      if (path.endsWith(".vmdk") || existsSync(join(home.cache, imageFileOf(path) as string))) return null;
      return (imageStaging ??= await Staging.in(home.cache)).newPath();
    };
    const reception = await withSources((sources) => {
      const deltaBase: ReceivePlan["deltaBase"] = (delta) => openDeltaBase(home, delta, sources, options.signal);
      const plan = {
        phase: "loading",
        hashes: options.verify === false ? "none" : "merkle",
        destination,
        deltaBase,
      } as const;
      return receive(typeof archive === "string" ? absolutePath(archive) : archive, plan, options);
    });

    const contents = contentsOf(reception);
    checkExpected(expected, contents.snapshots.at(-1)?.manifest.digest ?? "");
    const unpacked: Unpacked[] = [];
    for (const archived of contents.snapshots)
      unpacked.push(await unpack(home, archived, reception.delta, staging, options));
    const imageSteps = [];
    for (const image of imagesOf(contents)) imageSteps.push(await planImage(home, image, contents.imageFiles, options));
    return placement.commit(unpacked, imageSteps);
  });
  return work.finally(() => imageStaging?.discard());
}
