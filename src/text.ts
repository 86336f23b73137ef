// How values read to a person, in a terminal or on a page.
import bytes from "bytes";

/** Escapes what a terminal would obey, so that names and labels stay text. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Binary units, as msb prints them. */
export function formatBytes(count: number | bigint | null): string {
  if (count === null) return "-";
  return String(bytes.format(Number(count), { decimalPlaces: 1, unitSeparator: " " })).replace(/([KMGTP])B/, "$1iB");
}

export function repoText({ provider, repo, ref }: { provider: string; repo: string; ref?: string | null }): string {
  return (provider === "git" ? repo : `${provider}:${repo}`) + (ref ? `#${ref}` : "");
}

export function shortDigest(digest: string): string {
  return digest.slice(0, "sha256:".length + 12) || "-";
}
