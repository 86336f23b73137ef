// The one digest that pins all that a pull installs. It leaves out how things are stored, so a repair does not change it.
import { sha256Of } from "../artifact/digest.js";
import { DESCRIPTOR_FILE } from "../artifact/file-names.js";
import type { RemoteRecord } from "./look-up.js";

/** The Merkle root of each large file. */
export function rootsOf(record: RemoteRecord): string[] {
  return record.layout === 1 ? [record.root] : record.files.map(({ root }) => root);
}

/** `image` is the content digest of its image. Null leaves the image uncovered. */
export function pushDigestOf(record: RemoteRecord, name: string | null, image: string | null): string {
  const roots = rootsOf(record);
  const beside = record.layout === 1 ? [] : record.small_files.filter(([file]) => file !== DESCRIPTOR_FILE);
  // One disk and nothing beside its descriptor has the same digest in both layouts.
  const files = roots.length === 1 && beside.length === 0 ? roots[0] : [roots, beside];
  return sha256Of(JSON.stringify(["msbsnap-push-1", record.digest, files, name, image]));
}
