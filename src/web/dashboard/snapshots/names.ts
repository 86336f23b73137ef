import { printable, shortDigest } from "../../../cli/text.js";
import type { SnapshotJson } from "../../contract.js";

export function titleOf({ name, digest, reference }: SnapshotJson): string {
  return printable(name ?? (digest ? shortDigest(digest) : reference));
}

/** The address of its page, and under `/api` that of its data. */
export function hrefOf({ id }: SnapshotJson, part = "", path?: string): string {
  return `/snapshots/${id}${part && `/${part}`}${path ? `?${new URLSearchParams({ path })}` : ""}`;
}

export function conditionText({ condition }: SnapshotJson): string {
  return condition.replace("_", " ");
}
