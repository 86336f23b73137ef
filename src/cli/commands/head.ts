import type { Command } from "commander";
import { snapshotHead } from "../../sdk/index.js";
import { recordJson } from "../record.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerHead(program: Command): void {
  defineCommand(program, {
    usage: "head <ref>",
    summary: "Show which member a group's name stands for, or choose one with GROUP:MEMBER",
    examples: ["head app", "head app:monday"],
  }).action(async (selector: string, options: object) => {
    const session = sessionFor(options);
    const { group, previous, head, changed, snapshot } = await snapshotHead(selector, session);
    const reason = changed ? "selected" : "unchanged";
    session.print({ group, previous, head, reason, changed, snapshot: recordJson(snapshot) }, [
      `Group:          ${group}`,
      ...(changed ? [`Previous head:  ${previous ?? "-"}`] : []),
      `Head:           ${head}`,
      `Name:           ${snapshot.name ?? "-"}`,
    ]);
  });
}
