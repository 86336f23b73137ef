// What may come next on a command line, worked out from the commands' own definitions.
import type { Command, Option } from "commander";
import { Snapshot, Workspace } from "../sdk/index.js";

export interface Completions {
  readonly words: readonly string[];
  /** The shell should offer paths too. */
  readonly paths: boolean;
}

/** By the name of an argument or of an option's value. */
const SNAPSHOT = /^(ref|before|after|group)/;
const PATH = /archive|file|dir|out|dest|remote/;

/** `before` is the whole words after `msbsnap`, and `current` the start of the next. */
export async function complete(program: Command, before: readonly string[], current: string): Promise<Completions> {
  let [command, position] = [program, 0];
  let awaiting: Option | undefined;
  for (const word of before) {
    const child = command.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
    if (awaiting) awaiting = undefined;
    else if (child) command = child;
    else if (!word.startsWith("-") || word === "-") position++;
    else awaiting = command.options.find(({ required, long, short }) => required && [long, short].includes(word));
  }
  const { words, paths } = await candidates(command, position, awaiting, current);
  return { words: words.filter((word) => word.startsWith(current) && !/\p{Cc}/u.test(word)), paths };
}

async function candidates(
  command: Command,
  position: number,
  option: Option | undefined,
  current: string,
): Promise<Completions> {
  const help = command.createHelp();
  if (!option && current.startsWith("-"))
    return { words: help.visibleOptions(command).flatMap(({ long }) => long ?? []), paths: false };
  if (!option && command.commands.length > 0)
    return { words: help.visibleCommands(command).map((each) => each.name()), paths: false };

  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[position] ?? (last?.variadic ? last : undefined);
  const name = (option ? /<(.*)>/.exec(option.flags)?.[1] : argument?.name())?.toLowerCase() ?? "";
  const isWorkspace = option ? option.long === "--workspace" : command.parent?.name() === "workspace";
  const isSnapshot = SNAPSHOT.test(name) && option?.long !== "--image";
  // A home that cannot be read is for the command itself to report.
  const named = await (isWorkspace ? Workspace.list() : isSnapshot ? Snapshot.list() : Promise.resolve([])).catch(
    () => [],
  );
  // A member of a group answers to the group's name too.
  const names = named.flatMap((each) => (each.name ? [each.name.replace(/:.*/, ""), each.name] : []));
  return {
    words: (option ?? argument)?.argChoices ?? [...new Set(names)],
    paths: PATH.test(name) || (isSnapshot && /^[.~]|\//.test(current)),
  };
}
