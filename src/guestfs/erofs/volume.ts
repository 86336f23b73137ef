import type { DiskReader } from "../../disk/extents.js";
import { SnapshotIntegrityError, UnsupportedError } from "../../errors.js";
import { Pace } from "../../pacer.js";
import { cached } from "../cache.js";
import { erofsFault, HEAD_BYTES, parseSuperblock, type Superblock } from "./superblock.js";

/** Padding that only compressed files use, files in chunks, and a table of devices. */
const KNOWN_FEATURES = 0x1 | 0x4 | 0x8;

export function imageDamaged(reason: string): SnapshotIntegrityError {
  return new SnapshotIntegrityError(
    `Cannot read the image's filesystem: ${reason}`,
    "Get the image again with `msb pull --force` or `msb load`.",
  );
}

export function imageUnsupported(what: string): UnsupportedError {
  return new UnsupportedError(
    `Cannot read the image's filesystem: it uses ${what}`,
    "Update msbsnap, or boot the snapshot to look inside it.",
  );
}

/** An EROFS and the files that hold its data. It has no checksums past the superblock, so every read is bounded here. */
export class Volume {
  private constructor(
    private readonly devices: readonly DiskReader[],
    readonly superblock: Superblock,
    readonly pace: Pace,
  ) {}

  static async open([first, ...extra]: readonly DiskReader[], signal?: AbortSignal): Promise<Volume> {
    const [disk, head] = [first as DiskReader, Buffer.alloc(HEAD_BYTES)];
    await disk.read(head.subarray(0, disk.size), 0);
    const fault = erofsFault({ size: disk.size, head });
    if (fault) throw imageDamaged(`it ${fault}`);
    const superblock = parseSuperblock(head);
    const unknown = (superblock.requiredFeatures & ~KNOWN_FEATURES) >>> 0;
    if (unknown) throw imageUnsupported(`the EROFS features 0x${unknown.toString(16)}`);
    if (superblock.extraDevices !== extra.length)
      throw imageDamaged(`it is made for ${superblock.extraDevices} image layers, not ${extra.length}`);
    return new Volume([cached(disk), ...extra], superblock, new Pace(signal));
  }

  /** The device of that number, which must hold the range. 0 is the filesystem's own file. */
  deviceWith(number: number, offset: number, length: number): DiskReader {
    const device = this.devices[number];
    if (!device || offset + length > device.size) throw imageDamaged("it refers to data past its end");
    return device;
  }

  async read(offset: number, length: number): Promise<Buffer> {
    const device = this.deviceWith(0, offset, length);
    const bytes = Buffer.allocUnsafe(length);
    if (length > 0) await device.read(bytes, offset);
    return bytes;
  }
}
