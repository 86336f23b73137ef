import { UnsupportedError } from "../errors.js";
import { type Descriptor, type Integrity, type Layer, merkleIntegrity } from "./descriptor.js";
import { hexOf } from "./digest.js";
import type { Origin } from "./facts.js";
import { newDescriptor06 } from "./formats/0.6.js";
import { newDescriptor07 } from "./formats/0.7.js";
import { OWNED_VOLUMES } from "./formats/volumes.js";
import { parseDescriptor } from "./parse.js";

/** What it holds that the 0.6 format cannot, or null. */
export function obstacleOf({ generation, layers, rootLayout, requires }: Omit<Descriptor, "text">): string | null {
  if (layers.length === 0) return "is a memory snapshot";
  if (rootLayout !== "managed") return `has a ${rootLayout} root disk`;
  if (requires.includes(OWNED_VOLUMES)) return `has owned volumes (${OWNED_VOLUMES})`;
  return generation !== "0.6" && requires.length > 0 ? `requires ${requires.join(", ")}` : null;
}

export function checkHasDisk({ layers }: Descriptor, name: string): void {
  if (layers.length > 0) return;
  throw new UnsupportedError(
    `Snapshot ${name} is a memory snapshot, which msbsnap cannot carry over`,
    "Use msb for this one.",
  );
}

export function checkConvertible(descriptor: Descriptor, name: string): void {
  checkHasDisk(descriptor, name);
  const obstacle = obstacleOf(descriptor);
  if (!obstacle) return;
  throw new UnsupportedError(
    `Snapshot ${name} ${obstacle}, which the format of msb 0.6 cannot hold`,
    "Keep its own format with --msb 0.7.",
  );
}

/** Whether the disk is one raw file already, so that a conversion changes only the descriptor. */
export function isFlat(descriptor: Descriptor): boolean {
  return descriptor.generation === "0.6" || descriptor.layers.at(-1)?.format === "raw";
}

/** A descriptor in another generation, and the identity that it had before. */
export interface Conversion {
  readonly descriptor: Descriptor;
  readonly origin: Origin | null;
  readonly notes: readonly string[];
}

/**
 * Describes a legacy or 0.7 snapshot in the 0.6 format. `flatRoot` is the Merkle root of flattened layers,
 * given only if each passed its own hash: a root over unchecked layers would vouch for their damage.
 */
export function to06(source: Descriptor, parent: string | null, flatRoot: string | null): Conversion {
  const top = source.layers.at(-1) as Layer;
  const size = source.diskSize as number;
  let integrity: Integrity | null = flatRoot === null ? null : merkleIntegrity(flatRoot, size);
  if (isFlat(source)) integrity = top.integrity;
  const descriptor = newDescriptor06(
    { ...source, parent },
    size,
    integrity,
    source.generation === "legacy" ? top.file : undefined,
  );

  const notes = notesOf(source, descriptor);
  if (source.parent && !parent) notes.push(`its parent ${source.parent} is not here, so the new descriptor names none`);
  return {
    descriptor,
    notes,
    origin: { digest: source.digest, id: source.id, parent: source.parent, layer: top.id },
  };
}

/** As msb converts a 0.6 or legacy snapshot, so that both arrive at one digest. The disk stays as it is. */
export function to07(source: Descriptor): Conversion {
  checkHasDisk(source, source.digest);
  const [hex, layer] = [hexOf(source.digest), source.layers[0] as Layer];
  if (source.requires.length > 0 || layer.format !== "raw") {
    const obstacle = layer.format === "raw" ? `requires ${source.requires.join(", ")}` : "has a qcow2 disk";
    throw new UnsupportedError(
      `Snapshot ${source.digest} ${obstacle}, which msb 0.7 cannot take over`,
      "Keep its format with --msb 0.6.",
    );
  }
  const parent = source.parent && `snap_${hexOf(source.parent).slice(0, 32)}`;
  const layers = [{ ...layer, id: `layer_${hex.slice(32)}` }];
  const descriptor = newDescriptor07({ ...source, parent, layers, extensions: {} });
  const origin = { digest: source.digest, id: source.id, parent: source.parent, layer: null };
  return { descriptor, origin, notes: notesOf(source, descriptor) };
}

function notesOf(source: Descriptor, { digest }: Descriptor): string[] {
  return [
    `converted from the ${source.generation} format: the digest ${source.digest} becomes ${digest}`,
    ...Object.keys(source.extensions)
      .toSorted()
      .map((key) => `the optional extension ${key} is not carried over`),
  ];
}

/** A descriptor of ours whose parent has been converted. msb follows a chain only by the digests in one archive. */
export function reparent(source: Descriptor, parent: string): Pick<Conversion, "descriptor" | "notes"> {
  // In canonical text, no free text comes before this key.
  const text = source.text.replace(`"parent":"${source.parent}"`, `"parent":"${parent}"`);
  const descriptor = parseDescriptor(Buffer.from(text), source.digest);
  return {
    descriptor,
    notes: [`its parent was converted, so the digest ${source.digest} becomes ${descriptor.digest}`],
  };
}
