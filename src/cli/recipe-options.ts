import { isUtf8 } from "node:buffer";
import { createReadStream, existsSync } from "node:fs";
import { resolve } from "node:path";
import { addAbortSignal } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Option } from "commander";
import { FileNotFoundError, InvalidWorkspaceError, type WorkspaceRepo } from "../sdk/index.js";
import { wholeNumber } from "./arguments.js";

/** Far past what a recipe may hold, so that the SDK decides about anything close. */
const MAX_READ_BYTES = 1024 * 1024;

export function repoOption(): Option {
  return new Option(
    "--repo <repo>",
    "github:OWNER/NAME, gitlab:GROUP/NAME, a git URL or a path, then an optional #REF; repeatable",
  ).argParser((text, earlier: WorkspaceRepo[] = []) => [...earlier, parseRepo(text)]);
}

export function scriptOption(): Option {
  return new Option("--setup-script <file>", "a bash script to run after cloning; - reads standard input");
}

export function revisionOption(): Option {
  return new Option("--revision <n>", "refuse unless the Workspace is at this revision").argParser(wholeNumber);
}

function parseRepo(text: string): WorkspaceRepo {
  const [, place = "", ref] = /^([^#]*)(?:#(.*))?$/s.exec(text) ?? [];
  const [, provider, repo = ""] = /^(github|gitlab):(.*)$/.exec(place) ?? [];
  if (provider === "github" || provider === "gitlab") return { provider, repo, ref };
  return { provider: "git", repo: /^\.\.?(\/|$)/.test(place) ? resolve(place) : place, ref };
}

export async function readScript(file: string, signal: AbortSignal): Promise<string> {
  if (file !== "-" && !existsSync(file)) {
    throw new FileNotFoundError(`There is no file ${file}`, "--setup-script takes a file, or - for standard input.");
  }
  let bytes = Buffer.alloc(0);
  for await (const chunk of addAbortSignal(signal, file === "-" ? process.stdin : createReadStream(file))) {
    bytes = Buffer.concat([bytes, chunk as Buffer]);
    if (bytes.length > MAX_READ_BYTES) throw new InvalidWorkspaceError(`${file} is larger than 64 KiB`, "Shorten it.");
  }
  // Ctrl-C also ends the writer of a pipe, and the end of the input can be seen a turn before the signal.
  await nextTurn().then(nextTurn);
  signal.throwIfAborted();
  if (!isUtf8(bytes)) throw new InvalidWorkspaceError(`${file} is not UTF-8 text`, "Save it as UTF-8.");
  return bytes.toString();
}
