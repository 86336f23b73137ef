import { parseDescriptor } from "./parse.js";
import type { Origin } from "./facts.js";
import { describe } from "./formats/0.6.js";
import { type Integrity, type Layer, type Descriptor, merkleIntegrity } from "./descriptor.js";

/** Whether the disk is one raw file already, so that a conversion changes only the descriptor. */
export function isFlat(descriptor: Descriptor): boolean {
  return descriptor.generation === "0.6" || descriptor.layers.at(-1)?.format === "raw";
}

/** A snapshot's description in the format that we write. */
export interface Described {
  readonly descriptor: Descriptor;
  readonly origin: Origin | null;
  readonly notes: readonly string[];
}

/**
 * Describes a legacy or 0.7 snapshot in the format that we write. `flatRoot` is the Merkle root of flattened layers,
 * given only if each passed its own hash: a root over unchecked layers would vouch for their damage.
 */
export function convert(source: Descriptor, parent: string | null, flatRoot: string | null): Described {
  const top = source.layers.at(-1) as Layer;
  const size = source.diskSize as number;
  let integrity: Integrity | null = flatRoot === null ? null : merkleIntegrity(flatRoot, size);
  if (isFlat(source)) integrity = top.integrity;
  const descriptor = describe(
    { ...source, parent },
    size,
    integrity,
    source.generation === "legacy" ? top.file : undefined,
  );

  const notes = [
    `converted from the ${source.generation} format: the digest ${source.digest} becomes ${descriptor.digest}`,
  ];
  if (source.parent && !parent) notes.push(`its parent ${source.parent} is not here, so the new descriptor names none`);
  for (const key of source.optionalExtensions) notes.push(`the optional extension ${key} is not carried over`);
  return {
    descriptor,
    notes,
    origin: { digest: source.digest, id: source.id, parent: source.parent, layer: top.id },
  };
}

/** A descriptor of ours whose parent has been converted. msb follows a chain only by the digests in one archive. */
export function reparent(source: Descriptor, parent: string): Pick<Described, "descriptor" | "notes"> {
  // In canonical text, no free text comes before this key.
  const text = source.text.replace(`"parent":"${source.parent}"`, `"parent":"${parent}"`);
  const descriptor = parseDescriptor(Buffer.from(text), source.digest);
  return {
    descriptor,
    notes: [`its parent was converted, so the digest ${source.digest} becomes ${descriptor.digest}`],
  };
}
