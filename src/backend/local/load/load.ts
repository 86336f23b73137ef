import { contentsOf } from "../../../archive/contents.js";
import { namingArchive } from "../../../archive/damage.js";
import { imageFileOf } from "../../../archive/layout.js";
import { imagesOf } from "../../../archive/proof.js";
import { receive, type ReceivePlan } from "../../../archive/receive.js";
import { storedSizeOf } from "../../../archive/tar/format.js";
import type { ArchiveInput } from "../../../archive/types.js";
import { checkCovered, checkExpected, parseExpected } from "../../../artifact/expect.js";
import { checkNewName } from "../../../artifact/names.js";
import { withSources } from "../../../disk/source-file.js";
import { ImageIntake } from "../../../image/incoming.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import { type Staging, withStaging } from "../../../os/staging.js";
import { Placement } from "../../../store/placement.js";
import type { SnapshotRecord } from "../../backend.js";
import { recordOf } from "../../record.js";
import { type BaseOptions, type OpenBase, withDeltaBase } from "./bases.js";
import { uncoveredBy } from "./coverage.js";
import type { LoadOptions } from "./types.js";
import { unpack } from "./unpack.js";

/** Less is written sooner than a copy of it could be looked for. */
const BYTES_WORTH_SPARING = 16 << 20;

export type LoadRequest = LoadOptions & BaseOptions;

/** Nothing gets a name until the whole archive has passed every check. */
export async function load(
  home: Home,
  archive: ArchiveInput,
  dest: string | undefined,
  request: LoadRequest,
): Promise<SnapshotRecord> {
  request.signal?.throwIfAborted();
  if (request.name !== undefined) checkNewName(request.name);
  const expected = parseExpected(request.expect);
  const folder = dest === undefined ? home.snapshots : absolutePath(dest);
  const input = typeof archive === "string" ? absolutePath(archive) : archive;
  const images = new ImageIntake(home, request);

  const work = async (staging: Staging, openBase: OpenBase): Promise<SnapshotRecord> => {
    const placement = new Placement(home, folder, staging, request);
    const borrowed = new Map<string, string>();
    const destination: ReceivePlan["destination"] = async (kind, member, owner, file) => {
      if (kind === "image-object") return images.destination(imageFileOf(member.path) as string);
      const worthSparing = owner && file && (kind === "file-delta" || storedSizeOf(member) > BYTES_WORTH_SPARING);
      const link = worthSparing && (await placement.borrow(owner, file));
      if (link) borrowed.set(member.path, link);
      return link ? null : staging.newPath();
    };
    const received = await withSources((sources) => {
      const deltaBase: ReceivePlan["deltaBase"] = async (delta) => openBase(delta, sources);
      const hashes = request.verify === false ? "merkle" : "all";
      return receive(input, { phase: "loading", hashes, destination, deltaBase }, request);
    });

    const contents = contentsOf(received);
    const pin = checkExpected(expected, contents.snapshots.at(-1)?.descriptor.digest ?? "", received.digest);
    const unpacking = { ...request, delta: received.delta, borrowed, staging };
    const unpacked = [];
    for (const archived of contents.snapshots)
      unpacked.push(await unpack(home, archived, placement.generationOf(archived.descriptor), unpacking));
    const compared = unpacked.map((snapshot) => snapshot.compared);
    checkCovered(uncoveredBy(pin, contents, compared), request);
    if (pin === "snapshot" && !request.allowUnrecorded) placement.distrustNames();
    const planned = imagesOf(contents).map((image) => images.plan(image, contents.imageFiles));
    const { head, notes } = await placement.place({ snapshots: unpacked, images: planned });
    return { ...recordOf(head), notes };
  };
  const attempt = (openBase: OpenBase): Promise<SnapshotRecord> =>
    withStaging(folder, (staging) => work(staging, openBase));
  return namingArchive(input, () => withDeltaBase(home, input, request, attempt)).finally(() => images.discard());
}
