/** The unit in which zeros become holes and in which disks are compared. */
export const BLOCK = 4096;

/** The unit in which disks are hashed. */
export const LEAF_SIZE = 65536;

export const MERKLE = "msb-file-merkle-blake3-v1";
export type ShaAlgorithm = "sha256" | "msb-sparse-sha256-v1";

/** msb hashes the disk of an owned volume with the same tree, under this name. */
export const VOLUME_MERKLE = "microsandbox.checkpoint-file/1";
