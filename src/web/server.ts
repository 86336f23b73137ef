import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { hasCode } from "../errors.js";
import { createApp } from "./app.js";
import { Builds } from "./builds.js";
import { PortUnavailableError } from "./errors.js";
import { Tokens } from "./tokens.js";

const HOST = "127.0.0.1";

export interface ServerOptions {
  /** 0 takes any free one. */
  readonly port: number;
  /** The profile that Workspaces are built on. */
  readonly profile?: string;
  /** The remote that the dashboard shows. */
  readonly remote?: string;
  /** A link signs a browser in once. This gets the one that replaces it. */
  readonly onNewLink: (url: string) => void;
}

export interface RunningServer {
  readonly origin: string;
  /** The first link. */
  readonly url: string;
  /** Null when it is the user's own, which outlives the server and so must stay out of logs and browser history. */
  readonly token: string | null;
  /** Cuts every connection, and resolves once the builds are cancelled and cleaned up. */
  readonly close: () => Promise<void>;
}

export async function startServer({ port, profile, remote, onNewLink }: ServerOptions): Promise<RunningServer> {
  const tokens = new Tokens(() => onNewLink(link()));
  const builds = new Builds(profile);
  // The SDK's own clients share this process, and need the real Request and Response.
  const server = createServer(
    getRequestListener(createApp(tokens, builds, remote).fetch, { overrideGlobalObjects: false }),
  );

  await once(server.listen(port, HOST), "listening").catch((cause: unknown) => {
    if (!hasCode(cause, "EADDRINUSE", "EACCES")) throw cause;
    const problem = `Port ${port} ${hasCode(cause, "EACCES") ? "is not open to this user" : "is in use"}`;
    throw new PortUnavailableError(problem, "Choose another with --port, or any free one with --port 0.", { cause });
  });
  const origin = `http://${HOST}:${(server.address() as AddressInfo).port}`;
  // A browser sends the fragment to nobody.
  const link = (): string => (tokens.linked ? `${origin}/#token=${tokens.linked}` : `${origin}/`);
  return {
    origin,
    url: link(),
    token: tokens.linked && tokens.lasting,
    close() {
      server.close().closeAllConnections();
      return builds.stop();
    },
  };
}
