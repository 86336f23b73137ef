import { cpSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { beforeEach, describe, expect, test } from "vitest";
import { pinSnapshot } from "../../../src/sdk/index.js";
import { makeSnapshot } from "../../support/disks.js";
import { currentHome, fixture, tempDir } from "../../support/home.js";
import { BIN, cli, must } from "../../support/process.js";

const LONG_NAME = `nightly-${"build-".repeat(12)}0042`;

beforeEach(async () => {
  await makeSnapshot("base", undefined, (builder) => builder.label("stage", "deps").label("pull-request", "1234"));
  await pinSnapshot(await makeSnapshot(LONG_NAME, undefined, (builder) => builder.parent("base")));
  const folder = tempDir();
  writeFileSync(join(folder, "msbsnap"), `#!/bin/sh\nexec "${process.execPath}" "${BIN}" "$@"\n`, { mode: 0o755 });
  process.env.PATH = `${folder}:${process.env.PATH}`;
});

/** What a terminal of 80 columns shows of these commands' results. */
async function onTerminal(...commands: string[]) {
  const line = `stty cols 80; ${commands.map((each) => `msbsnap ${each} 2>/dev/null`).join("; ")}`;
  return stripVTControlCharacters(await must("script", ["-qec", line, "/dev/null"])).split("\r\n");
}

test("results fit a terminal, and a pipe gets them whole", async () => {
  const lines = await onTerminal(
    "list",
    "tree",
    "inspect base",
    `verify base ${fixture("0.6.18-clean.tar.zst")}`,
    "prune --keep-last 1 --dry-run",
  );
  expect(lines.filter((line) => line.length > 80)).toEqual([]);
  expect(lines.slice(0, 5).join("\n")).toMatch(/nightly-.*….*0042 .*pinned[^]*pull-request=1234/);
  const piped = await cli(["list"]);
  expect(piped.stdout).toMatch(
    new RegExp(`${LONG_NAME} +localhost/tiny:test .*\nbase .* pull-request=1234 stage=deps\n`),
  );
  expect(piped.stderr).toBe("2 snapshots, 248 KiB\n");
});

test("every command's help fits, and the commands are grouped", async () => {
  const overview = await onTerminal("--help");
  expect(overview).toContain("Look inside without booting:");
  const names = overview.flatMap((line) => /^ {2}(?!msbsnap|help)([a-z]+)/.exec(line)?.[1] ?? []);
  expect(names).toEqual(expect.arrayContaining(["create", "completion"]));
  const helps = await onTerminal(...names.map((name) => `${name} --help`));
  expect([...overview, ...helps].filter((line) => line.length > 80)).toEqual([]);
});

describe("completion", () => {
  const SHELLS = {
    bash: (line: string) =>
      must("bash", [
        "-c",
        'eval "$(msbsnap completion bash)"; COMP_LINE=$1 COMP_POINT=${#1}; _msbsnap; printf "%s\\n" "${COMPREPLY[@]}"',
        "bash",
        line,
      ]),
    fish: (line: string) => must("fish", ["-Nc", "msbsnap completion fish | source; complete -C $argv[1]", line]),
    // A real Tab, on a terminal of zsh's own. What it offers is noted in a file.
    async zsh(line: string) {
      const script = `zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'autoload compinit; compinit -uD; eval "$(msbsnap completion zsh)"'
        zpty -w shell 'compadd() { print -l -- $@[2,-1] >'$2'; exit }'
        zpty -wn shell "$1"$'\\t'; zpty -r shell >/dev/null; cat $2`;
      return must("zsh", ["-fc", script, "zsh", line, join(tempDir(), "offered")]);
    },
  };

  test.each(Object.entries(SHELLS))("%s completes commands, options and snapshots", async (_, offers) => {
    expect(await offers("msbsnap ver")).toBe("verify\n");
    expect(await offers("msbsnap save base --with-p")).toBe("--with-parents\n");
    expect(await offers("msbsnap rm --force ba")).toBe("base\n");
    expect(await offers("msbsnap save base out --since n")).toBe(`${LONG_NAME}\n`);
  });

  test("a name is never run", async () => {
    const marker = join(tempDir(), "ran");
    process.env.MARKER = marker;
    cpSync(join(currentHome(), "snapshots/base"), join(currentHome(), "snapshots/x$(touch $MARKER)"), {
      recursive: true,
    });
    expect(await SHELLS.bash("msbsnap inspect x")).toBe("x\\$\\(touch\\ \\$MARKER\\)\n");
    expect(existsSync(marker)).toBe(false);
  });
});
