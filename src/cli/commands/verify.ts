import { type Command, Option } from "commander";
import { type CheckReport, checkSnapshot, checkStore, InvalidArgumentError, MsbsnapError } from "../../sdk/index.js";
import { pathOrStdin, windowOption } from "../arguments.js";
import { errorJson, EXIT, exitWith, reportError, statusOf } from "../exit.js";
import { defineCommand, type Session, sessionFor } from "../session.js";
import { table, wrapped } from "../table.js";

interface Options {
  all?: boolean;
  remote?: string;
  expect?: string;
  allowUnrecorded?: boolean;
  strict?: boolean;
  maxWindowLog?: number;
}

type Outcome = { target: string } & ({ report: CheckReport } | { error: MsbsnapError });

const FAILURES: Record<number, string> = { [EXIT.damaged]: "damaged", [EXIT.notFound]: "not_found" };
/** By error code. These say nothing against the data. */
const UNCHECKABLE: Record<string, string> = { storage: "unreadable", unsupported: "unsupported" };

export function registerVerify(program: Command): void {
  defineCommand(program, {
    usage: "verify [ref|archive...]",
    summary: "Check snapshots and archives against their recorded hashes, writing nothing",
    examples: [
      "verify base app.tar.zst",
      'verify base.tar.zst --expect "$DIGEST"',
      "verify --all --json",
      "verify --all --remote s3://my-bucket/snapshots",
    ],
  })
    .option("--all", "check every snapshot in the home, or on the remote")
    .option("--remote <remote>", "check on this remote, and note there what is damaged for the next push to mend")
    .addOption(
      new Option("--expect <digest>", "fail unless this is its archive digest or snapshot digest").conflicts("all"),
    )
    .option("--allow-unrecorded", "pass a disk that has no recorded hash, and what the expected digest does not cover")
    .option("--strict", "fail when a parent, a usable image or a remembered folder is missing, or the home is empty")
    .addOption(windowOption())
    .addHelpText("after", "\nExit status: 0 verified, 3 not found, 4 damaged, 5 nothing to verify against.")
    .action(verify);
}

async function verify(references: string[], options: Options): Promise<void> {
  if (references.length === 0 && !options.all)
    throw new InvalidArgumentError("There is nothing to verify", "Name snapshots or archives, or give --all.");
  const session = sessionFor(options);
  const results: object[] = [];
  for await (const outcome of outcomes(references, options, session)) {
    const { json, lines } =
      "report" in outcome ? passed(outcome.target, outcome.report, options) : failed(outcome.target, outcome.error);
    results.push({ target: outcome.target, ...json });
    if (!session.json) session.print(null, lines);
    if ("error" in outcome) reportError(outcome.error);
  }
  if (session.json) session.print(results, []);
  else if (results.length === 0) session.note("No snapshots to verify.");
}

async function* outcomes(references: readonly string[], options: Options, session: Session): AsyncGenerator<Outcome> {
  const settings = { ...session, expect: options.expect, maxWindowLog: options.maxWindowLog, remote: options.remote };
  for (const target of references) {
    try {
      yield { target, report: await checkSnapshot(pathOrStdin(target), settings) };
    } catch (error) {
      if (!(error instanceof MsbsnapError)) throw error;
      yield { target, error };
    }
  }
  if (!options.all) return;
  for await (const { snapshot, ...outcome } of checkStore({ ...settings, strict: options.strict }))
    yield { target: snapshot.name ?? snapshot.reference, ...outcome };
}

function passed(target: string, report: CheckReport, options: Options): { json: object; lines: string[] } {
  const { status, kind, snapshot, archiveDigest, checked, notChecked, missing } = report;
  const unproven = status === "unrecorded" && !options.allowUnrecorded;
  if (unproven) exitWith(EXIT.unrecorded);
  if (options.strict && missing.length > 0) exitWith(EXIT.notFound);
  const shortfall = options.expect && snapshot.integrity ? "not wholly covered" : "no hash recorded";
  const remedy = archiveDigest ? "Expect the archive digest that save gave" : "Create snapshots with integrity";
  return {
    json: {
      status,
      kind,
      digest: snapshot.digest,
      archive_digest: archiveDigest,
      path: snapshot.reference,
      integrity: snapshot.integrity,
      checked,
      not_checked: notChecked,
      missing,
    },
    lines: [
      ...wrapped(`${target}: ${status === "verified" ? "verified" : shortfall} (${snapshot.digest})`, 2),
      ...table([
        ...(archiveDigest ? [["  archive", archiveDigest]] : []),
        ...checked.map((text) => ["  checked", briefly(text)]),
        ...notChecked.map((text) => ["  not checked", briefly(text)]),
        ...missing.map((text) => ["  missing", briefly(text)]),
      ]),
      ...(unproven ? wrapped(`  ${remedy}, or accept this with --allow-unrecorded.`, 2) : []),
    ],
  };
}

/** Nobody compares these by eye. A pipe and --json have them whole. */
function briefly(text: string): string {
  return process.stdout.isTTY ? text.replace(/\b([0-9a-f]{12})[0-9a-f]{52}\b/g, "$1…") : text;
}

function failed(target: string, error: MsbsnapError): { json: object; lines: string[] } {
  const status = FAILURES[statusOf(error)] ?? UNCHECKABLE[error.code] ?? "failed";
  return { json: { status, error: errorJson(error) }, lines: [`${target}: ${status.replace("_", " ")}`] };
}
