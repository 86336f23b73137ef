import { once } from "node:events";
import { type Command, InvalidArgumentError as BadValue } from "commander";
import { profileStatus } from "../../sdk/index.js";
import { wholeNumber } from "../arguments.js";
import { defineCommand, sessionFor } from "../session.js";

const DEFAULT_PORT = 7437;

interface Options {
  port: number;
  profile?: string;
  remote?: string;
}

export function registerServe(program: Command): void {
  defineCommand(program, {
    usage: "serve",
    summary: "Serve the dashboard and the REST API on this machine",
    examples: ["serve", "serve --port 0 --profile ci/msbsnap.json", "serve --remote s3://bucket/snapshots"],
  })
    .option("--port <port>", "the port on 127.0.0.1; 0 takes any free one", portNumber, DEFAULT_PORT)
    .option("--profile <file>", "the profile that Workspaces are built on (default: msbsnap.json)")
    .option("--remote <remote>", "a remote to show beside this home; it is only read")
    .addHelpText("after", "\nThe printed link signs a browser in once.\nFor scripts, set MSBSNAP_TOKEN or use --json.")
    .action(serve);
}

async function serve(options: Options): Promise<void> {
  const session = sessionFor(options);
  // A mistyped file should fail now, and not at the first build.
  if (options.profile !== undefined) await profileStatus(options.profile);
  const onNewLink = (link: string): void => {
    if (!session.json) session.note(`Signed in. To sign in again, open ${link}`);
  };
  const { startServer } = await import("../../web/server.js");
  const { url, origin, token, close } = await startServer({ ...options, onNewLink });
  session.print({ url, origin, token }, [url]);
  if (!session.json)
    session.note(`Open that link${token ? "" : " and enter MSBSNAP_TOKEN"}. Ctrl-C stops the server and its builds.`);
  if (!session.signal.aborted) await once(session.signal, "abort");
  await close();
}

function portNumber(text: string): number {
  const port = wholeNumber(text);
  if (port > 65535) throw new BadValue("Give a port from 0 to 65535.");
  return port;
}
