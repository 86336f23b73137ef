import { LEAF_SIZE, MERKLE, type ShaAlgorithm, type VOLUME_MERKLE } from "../disk/units.js";

export { MERKLE, type ShaAlgorithm };
export const MAX_DESCRIPTOR_BYTES = 1 << 20;
export const MAX_DISK_BYTES = 2 ** 46;

/** A hash of one file. For the Merkle algorithms, `digest` is the root. */
export interface Integrity {
  readonly algorithm: typeof MERKLE | typeof VOLUME_MERKLE | ShaAlgorithm;
  readonly digest: string;
  /** The file length that a Merkle root covers. */
  readonly size?: number;
}

/** A file of a snapshot that is streamed, and never read whole. */
export interface LargeFile {
  /** Relative to the artifact directory. */
  readonly file: string;
  readonly fileSize: number | null;
  readonly integrity: Integrity | null;
}

export interface Layer extends LargeFile {
  /** Only msb 0.7 names layers. */
  readonly id: string | null;
  readonly format: "raw" | "qcow2";
  /** The size of the disk that it and the layers below it make. */
  readonly diskSize: number;
}

export type Labels = ReadonlyArray<readonly [string, string]>;

export type Generation = "legacy" | "0.6" | "0.7";

/** A descriptor of any generation, in the one shape that the rest of the code sees. */
export interface Descriptor {
  readonly generation: Generation;
  /** The descriptor's canonical text, which loses nothing, and its hash. */
  readonly text: string;
  readonly digest: string;
  /** The `snap_…` id under which msb 0.7 knows it. */
  readonly id: string;
  readonly scope: "disk" | "resumable";
  readonly createdAt: string;
  /** A digest, or an id in a 0.7 descriptor. */
  readonly parent: string | null;
  readonly image: { readonly ref: string; readonly manifestDigest: string };
  readonly sourceSandbox: string | null;
  readonly labels: Labels;
  readonly fstype: string;
  /** Oldest first. Empty for a memory snapshot, whose state lies elsewhere. */
  readonly layers: readonly Layer[];
  readonly diskSize: number | null;
  /** The files of the volumes that were captured with it. */
  readonly volumeFiles: readonly LargeFile[];
  /** The digest of a memory snapshot's own manifest. */
  readonly checkpoint?: string;
  /** `managed`: the disk is an upper over the image. `flat`: it is the whole root filesystem. */
  readonly rootLayout: string;
  readonly extensions: Readonly<Record<string, unknown>>;
  /** The extensions without which it must not be restored. */
  readonly requires: readonly string[];
}

/** Its layers, and then its volumes' files. */
export function filesOf({ layers, volumeFiles }: Pick<Descriptor, "layers" | "volumeFiles">): readonly LargeFile[] {
  return [...layers, ...volumeFiles];
}

export function merkleIntegrity(root: string, size: number): Integrity {
  return { algorithm: MERKLE, digest: root, size };
}

/** The form that descriptors and inventories store, with keys in canonical order. */
export function storedIntegrity(integrity: Integrity | null): object | null {
  if (!integrity) return null;
  const { algorithm, digest, size } = integrity;
  return algorithm === MERKLE
    ? { algorithm, root: digest, logical_size: size, leaf_size: LEAF_SIZE }
    : { algorithm, digest };
}

export function hasLabels(labels: Labels, wanted: Readonly<Record<string, string>>): boolean {
  return Object.entries(wanted).every(([key, value]) => labels.some(([k, v]) => k === key && v === value));
}
