// One HTTP request. Not `fetch`, which cannot tell a silent server from a slow upload.
import { type IncomingMessage, request as plainRequest } from "node:http";
import { request as tlsRequest } from "node:https";
import { isIPv4 } from "node:net";
import { waitAskedBy } from "../../../http.js";
import { collected, withoutSilence } from "../network.js";
import { SILENCE_MS } from "../timeouts.js";

/** The size of manifest that registries must take. No other answer that is read whole comes near it. */
export const MAX_DOCUMENT_BYTES: number = 4 << 20;

export interface Request {
  readonly method: "GET" | "HEAD" | "POST" | "PUT" | "DELETE";
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Buffer;
}

/** An address in an answer is relative to where it came `from`. */
export type Answer = IncomingMessage & { readonly statusCode: number; readonly from: URL };

/** A server answered with a status that the request did not allow for. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    /** The registry's code for it, such as DENIED. */
    readonly reason = "",
    /** How long the server asked to be left alone. */
    readonly waitMs = 0,
  ) {
    super(`the server answered ${status}${reason && ` (${reason})`}`);
  }
}

export function isLoopback({ hostname }: URL): boolean {
  return hostname === "localhost" || hostname === "[::1]" || (isIPv4(hostname) && hostname.startsWith("127."));
}

/** An address that a server gave. Only a registry on this machine may send us to this machine, or to plain HTTP there. */
export function checkedAddress(address: string, from: URL, registry: URL): URL {
  const url = URL.canParse(address, from.href) ? new URL(address, from) : null;
  if (!url || url.username || url.password) throw new Error("the server named an address that is not valid");
  if (isLoopback(url) ? isLoopback(registry) && /^https?:$/.test(url.protocol) : url.protocol === "https:") return url;
  throw new Error(`the server named ${url.protocol}//${url.host}, which is not a safe place to go on to`);
}

export function isRead({ method }: Request): boolean {
  return method === "GET" || method === "HEAD";
}

export function exchange(
  url: URL,
  { method, headers, body }: Request,
  signal: AbortSignal | undefined,
): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const options = { method, signal, timeout: SILENCE_MS, headers: { "user-agent": "msbsnap", ...headers } };
    const sent = (url.protocol === "https:" ? tlsRequest : plainRequest)(url, options, (answer) => {
      // From here on a pause may be the reader's own.
      sent.setTimeout(0);
      resolve(Object.assign(answer, { from: url }) as Answer);
    });
    sent.on("timeout", () => sent.destroy(new Error("the server did not answer")));
    sent.on("error", reject).end(body);
  });
}

export function bodyOf(answer: Answer): Promise<Buffer> {
  return collected(withinLimit(withoutSilence(answer)));
}

/** Keeps only the code: a server's own words can quote a token. */
export async function refusalOf(answer: Answer): Promise<Refusal> {
  const text = await bodyOf(answer).then(String, () => "");
  return new Refusal(
    answer.statusCode,
    /"code"\s*:\s*"([A-Z_]{1,32})"/.exec(text)?.[1],
    waitAskedBy(answer.headers["retry-after"]),
  );
}

async function* withinLimit(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > MAX_DOCUMENT_BYTES) throw new Error("the server sent an answer of more than 4 MiB");
    yield chunk;
  }
}
