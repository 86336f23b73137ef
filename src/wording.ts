// Hints are written with the command line's flags. A program hears the SDK's name for the same option.
export const wording = { forCommandLine: false };

const RENAMED: Record<string, string> = { "keep-within": "keepWithinMs", "max-size": "maxBytes", label: "labels" };

/** Whole commands in backticks stay, and so do the flags of other tools, as in `tar's --dereference`. */
export function inCallersWords(hint: string): string {
  if (wording.forCommandLine) return hint;
  return hint.replace(/`[^`]*`|(?<![^ (]|'s )--(no-)?([a-z][a-z-]*)/g, (whole, negated?: string, flag?: string) => {
    if (flag === undefined) return whole;
    const option = RENAMED[flag] ?? flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
    return negated ? `\`${option}: false\`` : `\`${option}\``;
  });
}
