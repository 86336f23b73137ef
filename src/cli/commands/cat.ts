import type { Readable } from "node:stream";
import type { Command } from "commander";
import { readFile } from "../../sdk/index.js";
import { copyToStdout, terminalText } from "../listing.js";
import { defineCommand, sessionFor } from "../session.js";

export function registerCat(program: Command): void {
  defineCommand(program, {
    usage: "cat <ref> <path>",
    summary: "Print a file of the guest, without booting",
    examples: ["cat base /root/notes.txt", "cat base /var/lib/app.db > app.db"],
  }).action(async (ref: string, path: string, options: object) => {
    const session = sessionFor(options);
    const file = await readFile(ref, path, { signal: session.signal });
    // A failure is picked up when the stream is next read.
    file.on("error", () => {});
    await copyToStdout(session.json ? asJson(file, path) : process.stdout.isTTY ? asText(file) : file, session);
  });
}

async function* asJson(file: Readable, path: string): AsyncGenerator<string> {
  yield `{"path":${JSON.stringify(path)},"encoding":"base64","content":"`;
  yield* file.setEncoding("base64");
  yield '"}\n';
}

async function* asText(file: Readable): AsyncGenerator<string> {
  for await (const text of file.setEncoding("utf8")) yield terminalText(String(text));
}
