import picomatch from "picomatch/posix.js";
import { InvalidArgumentError } from "../errors.js";
import type { FileEntry } from "./entry.js";
import { toFileEntry } from "./file-entry.js";
import type { Guest, View } from "./overlay/guest.js";
import { isWhiteout } from "./overlay/records.js";
import { type Visit, walk } from "./walk.js";

const MAX_PATTERN = 4096;
/** The backslash of a byte that is shown as `\xNN`, an escape, and what only the library takes for syntax. */
const NEEDS_CARE = /\\(?=x(?:[89a-f][0-9a-f]|5c))|\\.|[()|"]|\{(?!.*\})/gs;
const ONE_CHARACTER = "(?:[\\ud800-\\udbff].|[^/\\ud800-\\udfff])";

export interface Matcher {
  readonly matches: (visit: Visit) => boolean;
  /** False for a directory under which nothing can match. */
  readonly mayHold: (directory: Visit) => boolean;
}

/** A pattern without a slash is for names. One with a slash is for whole paths, from the root. */
export function matcherFor(pattern: string, options: { ignoreCase?: boolean; substring?: boolean }): Matcher {
  if (pattern.length > MAX_PATTERN)
    throw new InvalidArgumentError(`The pattern is longer than ${MAX_PATTERN} characters`, "Give a shorter one.");
  const fold = (text: string): string => (options.ignoreCase ? text.toLowerCase() : text);
  if (options.substring) {
    const [field, text] = [pattern.includes("/") ? "path" : "name", fold(pattern)] as const;
    return { matches: (visit) => fold(visit[field]).includes(text), mayHold: () => true };
  }
  const glob = pattern.replace(/\/+/g, "/").replace(/(?<=[^/])\/$/, "");
  if (!glob.includes("/")) {
    const expression = compile(glob, options.ignoreCase);
    return { matches: ({ name }) => expression.test(name), mayHold: () => true };
  }
  const relative = glob.replace(/^\.?\/+/, "") || ".";
  const expression = compile(relative, options.ignoreCase);
  const fixed = fold(`/${/^[\w./-]*\//.exec(relative)?.[0] ?? ""}`);
  return {
    matches: ({ path }) => expression.test(path.slice(1)),
    mayHold: ({ path }) => fixed.startsWith(fold(`${path}/`)) || fold(path).startsWith(fixed),
  };
}

function compile(glob: string, ignoreCase: boolean | undefined): RegExp {
  const escaped = glob.replace(NEEDS_CARE, (token) => {
    if (token === "\\") return "[\\\\]";
    return token.length > 1 ? token : `\\${token}`;
  });
  const { source } = picomatch.makeRe(escaped, { dot: true, nonegate: true, noextglob: true, posix: true });
  // Names may hold newlines. The library's `?` is half of an emoji, and its expressions do not take the flag `u`.
  return new RegExp(source.replace(/\[\^\/\](?![*+])/g, ONE_CHARACTER), ignoreCase ? "si" : "s");
}

export async function* findIn(guest: Guest, view: View, matcher: Matcher): AsyncGenerator<FileEntry[]> {
  for await (const visits of walk({ path: "/", node: view.root }, matcher.mayHold)) {
    const entries: FileEntry[] = [];
    for (const visit of visits)
      if (matcher.matches(visit) && !(view.raw && isWhiteout(visit.node)))
        entries.push(await toFileEntry(guest, view, visit));
    // Also when it is empty, so that a reader who has seen enough stops the walk.
    yield entries;
  }
}
