import type { Command } from "commander";
import { doctor, type DoctorReport } from "../../sdk/index.js";
import { EXIT, exitWith } from "../exit.js";
import { defineCommand, sessionFor } from "../session.js";
import { table } from "../table.js";

export function registerDoctor(program: Command): void {
  defineCommand(program, {
    usage: "doctor",
    summary: "Try what msbsnap relies on, and list what is broken in the home",
    examples: ["doctor", "doctor --json"],
  }).action(async (options: object) => {
    const session = sessionFor(options);
    const report = await doctor({ signal: session.signal });
    const { msbGeneration, ...rest } = report;
    session.print({ ...rest, msb_generation: msbGeneration }, linesOf(report));
    if (!report.healthy) exitWith(EXIT.failed);
  });
}

function linesOf({ healthy, platform, home, msbGeneration, checks, problems }: DoctorReport): string[] {
  const count = problems.length + checks.filter(({ status }) => status === "failed").length;
  return [
    ...table([
      ["Platform", platform],
      ["Home", home],
      ["msb", msbGeneration ?? "no version is recorded in this home"],
    ]),
    "",
    ...table(checks.map(({ status, name, detail }) => [status, name, detail])),
    ...problems.flatMap(({ problem, fix }) => ["", problem, `  ${fix}`]),
    "",
    healthy
      ? "Nothing needs mending. No disk was read: `msbsnap verify --all` does that."
      : `${count} ${count === 1 ? "thing needs" : "things need"} mending.`,
  ];
}
