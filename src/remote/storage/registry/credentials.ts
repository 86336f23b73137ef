// Finds a registry's credentials where `docker login` leaves them. No error repeats what the file or a helper said.
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import * as v from "valibot";
import { hasCode } from "../../../errors.js";
import { RemoteError } from "../../errors.js";
import { SILENCE_MS } from "../timeouts.js";

export const DOCKER_HUB: ReadonlySet<string> = new Set(["docker.io", "index.docker.io", "registry-1.docker.io"]);
const DOCKER_HUB_LOGIN = "https://index.docker.io/v1/";
/** A helper gives this as the user's name when the secret is a refresh token. */
const TOKEN_USER = "<token>";

export interface Credentials {
  /** The value of an Authorization header for a name and a password. */
  readonly basic?: string;
  /** To be exchanged at the token server. */
  readonly refreshToken?: string;
  /** To be sent to the registry as it is. */
  readonly accessToken?: string;
}

const Text = v.optional(v.string());
const Helper = v.pipe(v.string(), v.regex(/^[\w.-]*$/));
const Login = v.object({ auth: Text, username: Text, password: Text, identitytoken: Text, registrytoken: Text });
const Config = v.object({
  auths: v.nullish(v.record(v.string(), Login), {}),
  credHelpers: v.nullish(v.record(v.string(), Helper), {}),
  credsStore: v.optional(Helper),
});
const HelperAnswer = v.object({ Username: v.string(), Secret: v.string() });

export async function credentialsFor(host: string, signal: AbortSignal | undefined): Promise<Credentials> {
  const path = join(process.env.DOCKER_CONFIG || join(homedir(), ".docker"), "config.json");
  const text = await readFile(path, "utf8").catch((error: unknown) =>
    hasCode(error, "ENOENT") ? "" : Promise.reject(error),
  );
  const config = parsed(Config, text.trim() || "{}");
  if (!config) throw new RemoteError(`${path} is not a valid Docker configuration`, "Mend it, or log in again.");

  const server = DOCKER_HUB.has(host) ? DOCKER_HUB_LOGIN : host;
  const helper = entryFor(server, config.credHelpers) ?? config.credsStore;
  if (helper) return fromHelper(`docker-credential-${helper}`, server, signal);
  const { auth, username, password = "", identitytoken, registrytoken } = entryFor(server, config.auths) ?? {};
  return {
    basic: auth ? `Basic ${Buffer.from(auth, "base64").toString("base64")}` : username && basicFor(username, password),
    refreshToken: identitytoken,
    accessToken: registrytoken,
  };
}

/** Older logins are kept under a URL. */
function entryFor<Entry>(server: string, entries: Record<string, Entry>): Entry | undefined {
  if (Object.hasOwn(entries, server)) return entries[server];
  return Object.entries(entries).find(([name]) => name.replace(/^https?:\/\//, "").split("/")[0] === server)?.[1];
}

function fromHelper(program: string, server: string, signal: AbortSignal | undefined): Promise<Credentials> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, ["get"], { signal, timeout: SILENCE_MS }, (error, stdout) => {
      const answer = error ? null : parsed(HelperAnswer, stdout);
      if (answer?.Username === TOKEN_USER) return resolve({ refreshToken: answer.Secret });
      if (answer) return resolve(answer.Secret ? { basic: basicFor(answer.Username, answer.Secret) } : {});
      if (stdout.includes("credentials not found")) return resolve({});
      const problem = hasCode(error, "ENOENT") ? "is not on the PATH" : `gave no credentials for ${server}`;
      const hint = "Check that it works, or take it out of Docker's config.json.";
      reject(new RemoteError(`The credential helper ${program} ${problem}`, hint));
    });
    // A helper that ends without reading is reported above.
    child.stdin?.on("error", () => {}).end(server);
  });
}

function basicFor(name: string, password: string): string {
  return `Basic ${Buffer.from(`${name}:${password}`).toString("base64")}`;
}

/** Null in place of a parser's complaint, which could quote a secret. */
export function parsed<Schema extends v.GenericSchema>(schema: Schema, text: string): v.InferOutput<Schema> | null {
  try {
    return v.parse(schema, JSON.parse(text));
  } catch {
    return null;
  }
}
