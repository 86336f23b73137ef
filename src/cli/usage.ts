// What a command line that makes no sense is answered with.
import type { Command, CommanderError } from "commander";
import { InvalidArgumentError } from "../sdk/index.js";

const BOOT =
  "Start a sandbox with `msb restore SNAPSHOT --name NAME`, or in msb 0.6 `msb run --from-snapshot SNAPSHOT`.";

/** The words of msb, Docker and restic that have another name here. */
const OTHER_WORDS: ReadonlyArray<readonly [words: string, advice: string]> = [
  [
    "restore",
    `${BOOT} \`msbsnap load\` installs an archive, \`msbsnap pull\` fetches from a remote, and \`msbsnap extract\` copies files out.`,
  ],
  ["run start exec boot fork", BOOT],
  ["snapshot snap image", "Leave that word out, as in `msbsnap list`."],
  ["backup capture", "`msbsnap create` captures a sandbox, and `msbsnap push` sends the snapshot to a remote."],
  ["snapshots images ps stats du", "Use `msbsnap list`."],
  ["show info", "Use `msbsnap inspect`."],
  ["history log", "Use `msbsnap tree`."],
  ["check fsck", "Use `msbsnap verify`."],
  ["forget gc clean", "Use `msbsnap prune`."],
  ["rmi delete del", "Use `msbsnap remove`."],
  ["tag mv move", "Use `msbsnap rename`."],
  ["dump", "`msbsnap cat` prints a file, and `msbsnap extract REF PATH -` writes a folder as a tar stream."],
  ["cp mount", "`msbsnap files` lists what a snapshot holds, and `msbsnap extract` copies it out."],
  ["copy sync", "Use `msbsnap push` and `msbsnap pull`."],
  ["init", "A remote needs no setting up: the first `msbsnap push` makes it."],
  ["unlock", "Nothing here leaves a lock behind. `msbsnap doctor` lists what needs mending."],
  ["login", "A registry's credentials are those of `docker login`, and a bucket's are AWS's own."],
  ["build", "Use `msbsnap ensure`."],
];

/** Makes every usage error one of ours, with the help of the command that it is about. */
export function throwUsageErrors(command: Command, path: string = command.name()): void {
  command.configureOutput({ outputError() {} }).exitOverride((error) => {
    // Help and the version have been printed by now.
    throw error.exitCode === 0 || error.code === "commander.help" ? error : usageError(error, command, path);
  });
  for (const child of command.commands) throwUsageErrors(child, `${path} ${child.name()}`);
}

function usageError({ code, message }: CommanderError, command: Command, path: string): InvalidArgumentError {
  const [first = "", suggestion] = message.replace(/^error: /, "").split(/\n\((Did you mean .*\?)\)$/);
  const word = code === "commander.unknownCommand" && !command.parent && command.args[0];
  const [, advice] = OTHER_WORDS.find(([words]) => word && words.split(" ").includes(word)) ?? [];
  const hint = advice ?? [suggestion, `See \`${path} --help\`.`].filter(Boolean).join(" ");
  return new InvalidArgumentError(first.replace(/\.$/, ""), hint);
}

/** From the words themselves, since a line that does not parse has no options. */
export function asksForJson(words: readonly string[]): boolean {
  const flags = words.includes("--") ? words.slice(0, words.indexOf("--")) : words;
  return flags.some(
    (word, at) => word === "--json" || word === "--format=json" || (word === "--format" && flags[at + 1] === "json"),
  );
}
