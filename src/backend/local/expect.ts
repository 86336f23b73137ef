import { InvalidArgumentError, SnapshotIntegrityError } from "../../errors.js";

/** Only a whole digest pins a snapshot. Gives it in canonical form. */
export function parseExpected(expected: string | undefined): string | null {
  if (expected === undefined) return null;
  const hex = /^(?:sha256:)?([0-9a-f]{64})$/.exec(expected.trim().toLowerCase())?.[1];
  if (hex) return `sha256:${hex}`;
  throw new InvalidArgumentError(
    `${JSON.stringify(expected)} is not a whole digest`,
    "Give sha256: and all 64 hex digits, as create prints them.",
  );
}

export function checkExpected(expected: string | null, digest: string): void {
  if (expected === null || expected === digest) return;
  throw new SnapshotIntegrityError(
    `The snapshot is ${digest}, not the expected ${expected}`,
    "Check where it came from.",
  );
}
