// The name that an archive gives its image.
import { hexOf } from "../../artifact/digest.js";
import { InvalidArgumentError } from "../../errors.js";
import { normalised } from "../cache.js";

const LABEL = "[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*";
const HOST = String.raw`(?:localhost|${LABEL}(?:\.${LABEL})+|${LABEL}(?=:))(?::\d+)?`;
const PART = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
const TAGGED = new RegExp(String.raw`^((?:${HOST}/)?${PART}(?:/${PART})*)(?::(\w[\w.-]{0,127}))?$`);
const MAX_NAME = 255;

/** `NAME:TAG`, with `latest` for a tag that is left out. */
export function checkedTag(given: string): string {
  const [, name, tag = "latest"] = TAGGED.exec(given) ?? [];
  // Docker measures the name with `docker.io/library/` filled in.
  if (name && normalised(`${name}:${tag}`).lastIndexOf(":") <= MAX_NAME) return `${name}:${tag}`;
  throw new InvalidArgumentError(
    `${JSON.stringify(given)} is not a name for an image`,
    "Give NAME:TAG with the name in lower case, such as registry.example.com/team/app:1.",
  );
}

/** Under `localhost/`, so that a snapshot called `ubuntu` does not take the tag of the public image. */
export function defaultTag(snapshotName: string | null, digest: string): string {
  const [name = "", member = "latest"] = snapshotName?.split(":") ?? [];
  const tag = `localhost/${name.toLowerCase().slice(0, 128)}:${member}`;
  return TAGGED.test(tag) ? tag : `localhost/snapshot:${hexOf(digest).slice(0, 12)}`;
}
