import { Argument, type Command } from "commander";
import { complete } from "../complete.js";
import { defineCommand, sessionFor } from "../session.js";

// Each asks `msbsnap __complete`, whose first line says whether paths fit too. No name is ever evaluated.
const SCRIPTS = {
  bash: `_msbsnap() {
  local line=\${COMP_LINE:0:COMP_POINT} words reply
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  local current=\${words[\${#words[@]} - 1]}
  COMPREPLY=()
  {
    read -r
    # bash takes a colon for the end of a word.
    while IFS= read -r reply; do COMPREPLY+=("$(printf %q "\${reply#"\${current%"\${current##*:}"}"}")"); done
  } < <(msbsnap __complete -- "\${words[@]:1}" 2>/dev/null)
}
complete -o default -F _msbsnap msbsnap`,
  zsh: `#compdef msbsnap
_msbsnap() {
  local -a reply
  reply=("\${(@f)$(msbsnap __complete -- "\${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  compadd -- "\${(@)reply[2,-1]}"
  [[ $reply[1] != paths ]] || _files
}
if [[ $funcstack[1] == _msbsnap ]]; then _msbsnap; else compdef _msbsnap msbsnap; fi`,
  fish: `function __msbsnap_complete
    set -l current (commandline -ct)
    set -l reply (msbsnap __complete -- (commandline -opc)[2..] "$current" 2>/dev/null)
    string join -- \\n $reply[2..]
    test "$reply[1]" = paths; and __fish_complete_path "$current"
end
complete -c msbsnap -f -a '(__msbsnap_complete)'`,
};

export function registerCompletion(program: Command): void {
  defineCommand(program, {
    usage: "completion",
    summary: "Print a script that completes commands and names",
    examples: [
      "completion bash >> ~/.bashrc",
      "completion zsh >> ~/.zshrc",
      "completion fish > ~/.config/fish/completions/msbsnap.fish",
    ],
  })
    .addArgument(new Argument("<shell>", "the shell").choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS, options: object) =>
      sessionFor(options).print({ shell, script: SCRIPTS[shell] }, SCRIPTS[shell].split("\n")),
    );

  program.command("__complete [words...]", { hidden: true }).action(async (typed: string[]) => {
    const { words, paths } = await complete(program, typed.slice(0, -1), typed.at(-1) ?? "");
    process.stdout.write(`${[paths ? "paths" : "words", ...words].join("\n")}\n`);
  });
}
