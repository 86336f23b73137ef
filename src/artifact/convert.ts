import { UnsupportedError } from "../errors.js";
import { type Descriptor, type Integrity, type Layer, merkleIntegrity } from "./descriptor.js";
import type { Origin } from "./facts.js";
import { newDescriptor06 } from "./formats/0.6.js";
import { parseDescriptor } from "./parse.js";

/** What it holds that the 0.6 format cannot, or null. */
export function obstacleOf({ generation, layers, rootLayout, requires }: Omit<Descriptor, "text">): string | null {
  if (layers.length === 0) return "is a memory snapshot";
  if (rootLayout !== "managed") return `has a ${rootLayout} root disk`;
  if (requires.includes("microsandbox.owned-volumes")) return "has owned volumes (microsandbox.owned-volumes)";
  return generation !== "0.6" && requires.length > 0 ? `requires ${requires.join(", ")}` : null;
}

export function checkConvertible(descriptor: Descriptor, name: string): void {
  const obstacle = obstacleOf(descriptor);
  if (obstacle)
    throw new UnsupportedError(
      `Snapshot ${name} ${obstacle}, which msbsnap cannot carry over`,
      "Use msb for this one.",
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
 * Describes a legacy or 0.7 snapshot in the format that we write. `flatRoot` is the Merkle root of flattened layers,
 * given only if each passed its own hash: a root over unchecked layers would vouch for their damage.
 */
export function convert(source: Descriptor, parent: string | null, flatRoot: string | null): Conversion {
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

  const notes = [
    `converted from the ${source.generation} format: the digest ${source.digest} becomes ${descriptor.digest}`,
  ];
  if (source.parent && !parent) notes.push(`its parent ${source.parent} is not here, so the new descriptor names none`);
  for (const key of Object.keys(source.extensions).toSorted())
    notes.push(`the optional extension ${key} is not carried over`);
  return {
    descriptor,
    notes,
    origin: { digest: source.digest, id: source.id, parent: source.parent, layer: top.id },
  };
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
