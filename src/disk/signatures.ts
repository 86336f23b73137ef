// Tells what a file or a disk holds by its first bytes.
import type { DiskReader } from "./extents.js";

/** A name that fits after "is" or "holds", the bytes in Latin-1, and their offset. */
type Signature = readonly [name: string, magic: string, offset?: number];

export const QCOW2 = "a qcow2 image";

/** Virtual disks that are not stored byte for byte. */
export const DISK_CONTAINERS: readonly Signature[] = [
  [QCOW2, "QFI\xfb"],
  ["a QED image", "QED\0"],
  ["a VMDK image", "KDMV"],
  ["a VMDK image", "COWD"],
  ["a VMDK descriptor", "# Disk DescriptorFile"],
  ["a VHDX image", "vhdxfile"],
  ["a VHD image", "conectix"],
  ["a VDI image", "\x7f\x10\xda\xbe", 64],
  ["a Parallels image", "WithoutFreeSpace"],
  ["a Parallels image", "WithouFreSpacExt"],
];

export const ARCHIVES: readonly Signature[] = [
  ["a tar archive", "ustar", 257],
  ["a zip archive", "PK\x03\x04"],
  ["a 7z archive", "7z\xbc\xaf\x27\x1c"],
  ["a cpio archive", "07070"],
  ["compressed with zstd", "\x28\xb5\x2f\xfd"],
  ["compressed with zstd", "\x50\x2a\x4d\x18"],
  ["compressed with gzip", "\x1f\x8b\x08"],
  ["compressed with xz", "\xfd7zXZ\0"],
  ["compressed with bzip2", "1AY&SY", 4],
  ["compressed with lz4", "\x04\x22\x4d\x18"],
  ["encrypted with age", "age-encryption.org/"],
];

/** What a sound raw disk may hold in place of ext4. */
export const OTHER_CONTENTS: readonly Signature[] = [
  ["XFS", "XFSB"],
  ["Btrfs", "_BHRfS_M", 0x10040],
  ["EROFS", "\xe2\xe1\xf5\xe0", 1024],
  ["F2FS", "\x10\x20\xf5\xf2", 1024],
  ["SquashFS", "hsqs"],
  ["NTFS", "NTFS    ", 3],
  ["ISO 9660", "\x01CD001", 0x8000],
  ["a LUKS volume", "LUKS\xba\xbe"],
  ["an LVM volume", "LABELONE", 512],
  ["a GPT partition table", "EFI PART", 512],
  ["a partition table or FAT", "\x55\xaa", 510],
];

/** The name of the first of `signatures` that the disk has. */
export async function recognise(disk: DiskReader, signatures: readonly Signature[]): Promise<string | undefined> {
  const reach = Math.max(...signatures.map(([, magic, offset = 0]) => offset + magic.length));
  const head = Buffer.alloc(Math.min(reach, disk.size));
  await disk.read(head, 0);
  return signatures.find(([, magic, at = 0]) => head.toString("latin1", at, at + magic.length) === magic)?.[0];
}
