import { stripVTControlCharacters } from "node:util";
import { type Command, Option } from "commander";
import { BuildFailedError, buildState, ensure, type EnsurePhase, profileStatus } from "../../sdk/index.js";
import { defineCommand, type Session, sessionFor } from "../session.js";

interface Flags {
  workspace?: string;
  remote?: string;
  force?: boolean;
  allowStale?: boolean;
  dryRun?: boolean;
  lastBuild?: boolean;
  quiet?: boolean;
}

export function registerEnsure(program: Command): void {
  defineCommand(program, {
    usage: "ensure [file]",
    summary: "Give the snapshot of a profile (default msbsnap.json), building it if need be",
    examples: [
      "ensure",
      "ensure ci/profile.json --json",
      "ensure --workspace api",
      "ensure --dry-run",
      "ensure --workspace api --last-build",
    ],
  })
    .option("--workspace <name>", "give the snapshot of this Workspace, built on the profile's")
    .option("-f, --force", "build even though there is a fresh snapshot")
    .option("--allow-stale", "if the build fails, use an older snapshot of the same inputs")
    .option("--remote <remote>", "with REDIS_URL, where the fleet keeps its snapshots (default: $MSBSNAP_REMOTE)")
    .addOption(new Option("--dry-run", "say whether it would build, and why").conflicts(["force", "allowStale"]))
    .addOption(
      new Option("--last-build", "show the running or last build and its log, and build nothing").conflicts([
        "force",
        "allowStale",
        "dryRun",
      ]),
    )
    .option("-q, --quiet", "print no progress and no build log")
    .action((file: string | undefined, flags: Flags) =>
      (flags.lastBuild ? showLastBuild : flags.dryRun ? explain : run)(file, flags, sessionFor(flags)),
    );
}

async function run(file: string | undefined, flags: Flags, session: Session): Promise<void> {
  const logLine = (line: string): void => session.note(plain(line));
  const commentary = { onLog: logLine, onPhase: (phase: EnsurePhase) => linesOf(phase).forEach(logLine) };
  const result = await ensure(file, {
    ...flags,
    ...(flags.quiet ? {} : commentary),
    signal: session.signal,
    onProgress: session.onProgress,
  }).catch((error: unknown) => {
    const unseen = error instanceof BuildFailedError && error.output && (flags.quiet || !error.logPath);
    if (unseen) error.output.split("\n").forEach(logLine);
    throw error;
  });

  if (result.refreshError) session.note(`Using the stale snapshot. ${result.refreshError}`);
  const { outcome, reason, profileHash, digest, path, image } = result;
  const fields = digest ? { outcome, reason, profileHash, digest, path } : { outcome, image };
  session.print(result, [...result.changes, summary(fields)]);
}

async function explain(file: string | undefined, flags: Flags, session: Session): Promise<void> {
  const status = await profileStatus(file, { workspace: flags.workspace, remote: flags.remote });
  const { fresh, reason, profileHash, digest } = status;
  session.print(status, [...status.changes, summary({ fresh, reason, profileHash, digest })]);
}

async function showLastBuild(file: string | undefined, flags: Flags, session: Session): Promise<void> {
  const result = await buildState(file, { workspace: flags.workspace, remote: flags.remote, log: true });
  const { build, error } = result;
  if (error) session.note(error.message);
  if (!build) return session.print(result, ["No build is recorded."]);
  const { state, current, startedAt, finishedAt } = build;
  const lines = [build.log?.trimEnd(), build.error?.message].flatMap((text) => (text ? text.split("\n") : []));
  session.print(result, [...lines.map(plain), summary({ state, current, startedAt, finishedAt })]);
}

function plain(line: string): string {
  return stripVTControlCharacters(line).replaceAll("\t", "    ");
}

function linesOf(event: EnsurePhase): string[] {
  const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);
  switch (event.phase) {
    case "resolve_start":
      return [`Resolving ${event.stage} ${event.profileHash.slice(0, 12)}`, ...indented(event.inputs)];
    case "cache_hit":
      return ["Found its snapshot"];
    case "waiting_for_lock":
      return [`Waiting for the build by ${event.holder}`];
    case "building_snapshot":
      return [`Building (${event.reason})`, ...indented(event.changes)];
    case "build_complete":
      return [`Built in ${(event.buildDurationMs / 1000).toFixed(1)} s`];
  }
}

function summary(fields: object): string {
  return Object.entries(fields)
    .flatMap(([key, value]) => (value === null ? [] : `${key}=${value}`))
    .join(" ");
}
