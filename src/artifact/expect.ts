// What an expected digest pins. A snapshot's covers its descriptor; that of an archive or a push covers all that comes with it.
import { InvalidArgumentError, SnapshotIntegrityError } from "../errors.js";
import { UnrecordedError } from "./errors.js";

/** Which digest was the expected one. Null when none was expected. */
export type Pin = "snapshot" | "whole" | null;

/** Only a whole digest pins a snapshot. Gives it in canonical form. */
export function parseExpected(expected: string | undefined): string | null {
  if (expected === undefined) return null;
  const hex = /^(?:sha256:)?([0-9a-f]{64})$/.exec(expected.trim().toLowerCase())?.[1];
  if (hex) return `sha256:${hex}`;
  throw new InvalidArgumentError(
    `${JSON.stringify(expected)} is not a whole digest`,
    "Give sha256: and all 64 hex digits, as create and save print them.",
  );
}

/** Fails unless `expected` is the snapshot's digest, or `whole`, the digest of the archive or push that carries it. */
export function checkExpected(expected: string | null, digest: string, whole: string | null = null): Pin {
  if (expected === null) return null;
  if (expected === digest) return "snapshot";
  if (expected === whole) return "whole";
  throw new SnapshotIntegrityError(
    `The snapshot is ${digest}${whole ? `, in an archive with the digest ${whole}` : ""}, not the expected ${expected}`,
    "Check where it came from.",
  );
}

/** `uncovered` names, in words, what would be installed although the expected digest does not cover it. */
export function checkCovered(uncovered: readonly string[], options: { readonly allowUnrecorded?: boolean }): void {
  if (uncovered.length === 0 || options.allowUnrecorded) return;
  const more = uncovered.length > 3 ? `; and ${uncovered.length - 3} more` : "";
  throw new UnrecordedError(
    `The expected digest does not cover ${uncovered.slice(0, 3).join("; ")}${more}`,
    "Expect the archive digest that save or push gave, or accept this with --allow-unrecorded.",
  );
}
