import { locationOf } from "./location.js";
import type { Storage } from "./storage.js";

export async function withStorage<Result>(
  remote: string,
  signal: AbortSignal | undefined,
  work: (storage: Storage) => Promise<Result>,
): Promise<Result> {
  signal?.throwIfAborted();
  const storage = await open(locationOf(remote), signal);
  try {
    return await work(storage);
  } finally {
    await storage.close();
  }
}

async function open(location: string, signal: AbortSignal | undefined): Promise<Storage> {
  if (location.startsWith("s3://")) return new (await import("./s3/storage.js")).S3Storage(location, signal);
  if (location.startsWith("oci://"))
    return new (await import("./registry/storage.js")).RegistryStorage(location, signal);
  return new (await import("./folder/storage.js")).FolderStorage(location, signal);
}
