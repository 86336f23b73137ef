// The limits on an archive's members. The reader applies them as members pass, and the writer before it begins.
import { checkSmall } from "../artifact/parse.js";
import { archiveOverLimit } from "./damage.js";
import { MAX_INVENTORY_BYTES } from "./inventory.js";
import { isLarge, type MemberKind } from "./layout.js";

const MAX_JSON_BYTES = 16 << 20;
/** Its holes are hashed as zeros, so its apparent size is time. */
const MAX_IMAGE_FILE_BYTES = 2 ** 38;

/** The inventory's size is the tighter bound on how many members we write, and on its own lists and objects. */
export class MemberLimits {
  #jsonBytes = 0;

  admit(path: string, kind: MemberKind, size: number): void {
    if (kind === "image-object" && size > MAX_IMAGE_FILE_BYTES)
      throw archiveOverLimit("an image file is larger than 256 GiB");
    if (isLarge(kind)) return;
    if (kind.startsWith("snapshot-")) checkSmall(size, `The archive's ${path}`);
    if (size > MAX_INVENTORY_BYTES) throw archiveOverLimit(`${path} is larger than 4 MiB`);
    if ((this.#jsonBytes += size) > MAX_JSON_BYTES)
      throw archiveOverLimit("it has more than 16 MiB of descriptors and metadata");
  }
}
