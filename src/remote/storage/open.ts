import { expectManyListeners } from "../../abort.js";
import { locationOf } from "./location.js";
import type { Storage } from "./storage.js";

export async function withStorage<Result>(
  remote: string,
  signal: AbortSignal | undefined,
  work: (storage: Storage) => Promise<Result>,
): Promise<Result> {
  const storage = await openStorage(remote, signal);
  try {
    return await work(storage);
  } finally {
    await storage.close();
  }
}

/** The caller closes it. */
export async function openStorage(remote: string, signal: AbortSignal | undefined): Promise<Storage> {
  signal?.throwIfAborted();
  expectManyListeners(signal);
  const location = locationOf(remote);
  if (location.startsWith("s3://")) return new (await import("./s3/storage.js")).S3Storage(location, signal);
  if (location.startsWith("oci://"))
    return new (await import("./registry/storage.js")).RegistryStorage(location, signal);
  return new (await import("./folder/storage.js")).FolderStorage(location, signal);
}
