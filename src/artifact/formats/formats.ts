import type { Descriptor, Generation } from "../descriptor.js";
import { DESCRIPTOR_FILE } from "../file-names.js";
import { format06 } from "./0.6.js";
import { format07 } from "./0.7.js";
import type { DescriptorFormat, ReadSideFile } from "./format.js";
import { legacyFormat } from "./legacy.js";

export const FORMATS: Record<Generation, DescriptorFormat> = { legacy: legacyFormat, "0.6": format06, "0.7": format07 };

export function withSideFiles(descriptor: Descriptor, read: ReadSideFile): Descriptor {
  return FORMATS[descriptor.generation].readSideFiles?.(descriptor, read) ?? descriptor;
}

/** The descriptor's canonical bytes, and then the files that go beside it, by name. */
export function smallFilesOf(descriptor: Descriptor): Map<string, string> {
  const beside = FORMATS[descriptor.generation].writeSideFiles?.(descriptor) ?? [];
  return new Map([[DESCRIPTOR_FILE, descriptor.text], ...beside]);
}
