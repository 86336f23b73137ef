import { InvalidArgumentError } from "../../errors.js";
import { absolutePath } from "../../msb/home.js";
import type { Store } from "./storage.js";

const HINT = "Give a folder, or s3://bucket/prefix.";

/** The one spelling of a remote. A URL that is refused is never repeated, because it may hold a password. */
export function locationOf(remote: string): string {
  if (typeof remote !== "string" || remote === "" || /\p{Cc}/u.test(remote))
    throw new InvalidArgumentError("The remote is empty, or has a control character", HINT);
  const [, scheme, rest = ""] = /^([^/:]+):(.*)$/s.exec(remote) ?? [];
  if (scheme === undefined) return absolutePath(remote);
  if (scheme.toLowerCase() !== "s3" || !rest.startsWith("//")) {
    throw new InvalidArgumentError(
      "The remote is neither a folder nor an s3:// URL",
      `${HINT} For a folder with a colon in its name, begin with "./".`,
    );
  }
  const [bucket = "", ...folders] = rest.slice(2).split("/");
  if (!/^[\w.-]{3,255}$/.test(bucket)) {
    throw new InvalidArgumentError(
      "The remote has no valid bucket name",
      "Write s3://bucket/prefix. Credentials and the endpoint come from AWS's own settings.",
    );
  }
  if (folders.some((folder) => /^\.\.?$|\?/.test(folder)))
    throw new InvalidArgumentError('The prefix of the remote has ".", ".." or a query', HINT);
  return ["s3:/", bucket, ...folders.filter(Boolean)].join("/");
}

export async function withStore<Result>(
  remote: string,
  signal: AbortSignal | undefined,
  work: (store: Store) => Promise<Result>,
): Promise<Result> {
  signal?.throwIfAborted();
  const location = locationOf(remote);
  const store: Store = location.startsWith("s3://")
    ? new (await import("./s3.js")).S3Store(location, signal)
    : (await import("./folder.js")).folderStore(location);
  try {
    return await work(store);
  } finally {
    store.close?.();
  }
}
