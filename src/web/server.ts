import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { hasCode } from "../errors.js";
import { ConfigError } from "../sdk/index.js";
import { createApp } from "./app.js";
import { Builds } from "./builds.js";
import { TOKEN_FORM } from "./contract.js";
import { PortUnavailableError } from "./errors.js";

const HOST = "127.0.0.1";

export interface ServerOptions {
  /** 0 takes any free one. */
  readonly port: number;
  /** The profile that Workspaces are built on. */
  readonly profile?: string;
}

export interface RunningServer {
  readonly origin: string;
  /** Null when it is the user's own, which outlives the server and so must stay out of logs and browser history. */
  readonly token: string | null;
  /** Cuts every connection, and resolves once the builds are cancelled and cleaned up. */
  readonly close: () => Promise<void>;
}

export async function startServer({ port, profile }: ServerOptions): Promise<RunningServer> {
  const chosen = chosenToken();
  const token = chosen ?? randomBytes(32).toString("base64url");
  const builds = new Builds(profile);
  // The SDK's own clients share this process, and need the real Request and Response.
  const server = createServer(getRequestListener(createApp(token, builds).fetch, { overrideGlobalObjects: false }));

  await once(server.listen(port, HOST), "listening").catch((cause: unknown) => {
    if (!hasCode(cause, "EADDRINUSE", "EACCES")) throw cause;
    const problem = `Port ${port} ${hasCode(cause, "EACCES") ? "is not open to this user" : "is in use"}`;
    throw new PortUnavailableError(problem, "Choose another with --port, or any free one with --port 0.", { cause });
  });
  return {
    origin: `http://${HOST}:${(server.address() as AddressInfo).port}`,
    token: chosen ? null : token,
    close() {
      server.close().closeAllConnections();
      return builds.stop();
    },
  };
}

function chosenToken(): string | undefined {
  const token = process.env.MSBSNAP_TOKEN?.trim();
  if (!token) return undefined;
  if (TOKEN_FORM.test(token)) return token;
  throw new ConfigError(
    "MSBSNAP_TOKEN cannot be sent as a bearer token",
    "Use only ASCII letters, digits and ._~+/- or unset it to get a random one.",
  );
}
