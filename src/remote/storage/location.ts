import { InvalidArgumentError } from "../../errors.js";
import { absolutePath } from "../../msb/home.js";

const HINT = "Give a folder, s3://bucket/prefix or oci://host/repository.";
const REGISTRY_HOST = /^([a-z\d][a-z\d.-]*|\[[a-f\d:]+\])(:\d{1,5})?$/;
const REPOSITORY_PART = /^[a-z\d]+((\.|__?|-+)[a-z\d]+)*$/;

/** The one spelling of a remote. A URL that is refused is never repeated, because it may hold a password. */
export function locationOf(remote: string): string {
  if (typeof remote !== "string" || remote === "" || /\p{Cc}/u.test(remote))
    throw new InvalidArgumentError("The remote is empty, or has a control character", HINT);
  const [, scheme, rest = ""] = /^([^/:]+):(.*)$/s.exec(remote) ?? [];
  if (scheme === undefined) return absolutePath(remote);
  if (!/^(s3|oci)$/i.test(scheme) || !rest.startsWith("//")) {
    throw new InvalidArgumentError(
      "The remote is neither a folder nor an s3:// or oci:// URL",
      `${HINT} For a folder with a colon in its name, begin with "./".`,
    );
  }
  const [first = "", ...folders] = rest.slice(2).split("/");
  return scheme.toLowerCase() === "s3"
    ? bucketLocation(first, folders)
    : registryLocation(first.toLowerCase(), folders);
}

function registryLocation(host: string, folders: readonly string[]): string {
  const parts = folders.filter(Boolean);
  const isHost = REGISTRY_HOST.test(host) && URL.canParse(`https://${host}`);
  if (isHost && parts.length > 0 && parts.every((part) => REPOSITORY_PART.test(part)))
    return ["oci:/", host, ...parts].join("/");
  throw new InvalidArgumentError(
    "The remote has no valid host and repository",
    "Write oci://host/repository, in lower case and without a tag. Credentials come from `docker login`.",
  );
}

function bucketLocation(bucket: string, folders: readonly string[]): string {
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
