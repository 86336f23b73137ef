import * as v from "valibot";
import { isWellFormed } from "../../artifact/schemas.js";
import { InvalidArgumentError } from "../../errors.js";
import { withRetries } from "../../http.js";
import { orRefuse, parseJson, validated } from "../../json.js";
import type { CloudAccount } from "../../msb/runtime.js";
import { CloudAuthError, CloudError } from "./errors.js";

export interface CloudRequest {
  readonly method?: "POST" | "DELETE";
  readonly headers?: Readonly<Record<string, string>>;
  readonly json?: object;
}

export interface Timeouts {
  /** For one request, with its whole reply. */
  readonly requestMs: number;
  /** The first pause before a retry or a poll. Later ones double. */
  readonly pauseMs: number;
  readonly operationMs: number;
}

export const TIMEOUTS: Timeouts = { requestMs: 30_000, pauseMs: 250, operationMs: 30 * 60_000 };
const MAX_REPLY_BYTES = 16 << 20;

export const ServiceFault = v.object({ code: v.nullish(v.string()), message: v.nullish(v.string()) });

/** Speaks HTTP to one account, for one operation. The key goes nowhere but into the requests' headers. */
export class CloudClient {
  readonly #account: CloudAccount;
  readonly #signal: AbortSignal | undefined;
  readonly timeouts: Timeouts;

  constructor(account: CloudAccount, timeouts: Timeouts, signal?: AbortSignal) {
    this.#signal = signal;
    this.#account = account;
    this.timeouts = timeouts;
  }

  async json<Schema extends v.GenericSchema>(
    schema: Schema,
    path: string,
    request: CloudRequest = {},
  ): Promise<v.InferOutput<Schema>> {
    const body = await this.bytes(path, request);
    // No `cause`: it quotes the reply, which may echo the key.
    return orRefuse(
      () => validated(schema, parseJson(body)),
      (reason) =>
        new CloudError(
          `The reply to ${this.#requestLine(path, request)} is not valid: ${this.quote(reason)}`,
          nextStep(request, "Check that the URL is that of the microsandbox API."),
        ),
    );
  }

  async bytes(path: string, request: CloudRequest = {}): Promise<Buffer> {
    const retries = {
      writes: Boolean(request.method),
      pauseMs: this.timeouts.pauseMs,
      maxWaitMs: this.timeouts.requestMs,
    };
    const { status, body } = await withRetries(() => this.#exchange(path, request), this.#signal, retries).catch(
      (error: Error) => {
        this.#signal?.throwIfAborted();
        throw error instanceof CloudError ? error : this.#unanswered(path, request, error);
      },
    );
    if (status < 300) return body;
    throw this.#refusal(path, request, status, body);
  }

  /** Makes the service's text fit for a message. */
  quote(text: string): string {
    const hidden = text.replaceAll(this.#account.apiKey, "[API key]");
    return hidden
      .replace(/[\p{Cc}\s]+/gu, " ")
      .slice(0, 300)
      .replace(/[. ]+$/, "");
  }

  /** The error for a fault that the service reported, in a refusal or in a failed operation. */
  fault(what: string, fault: v.InferOutput<typeof ServiceFault>, hint: string, status?: number): CloudError {
    const said = fault.message ?? fault.code;
    const Failure = status === 401 || status === 403 ? CloudAuthError : CloudError;
    const serviceCode = fault.code ? this.quote(fault.code) : undefined;
    return new Failure(said ? `${what}: ${this.quote(said)}` : what, hint, { status, serviceCode });
  }

  async #exchange(path: string, request: CloudRequest): Promise<{ status: number; headers: Headers; body: Buffer }> {
    const deadline = AbortSignal.timeout(this.timeouts.requestMs);
    const response = await fetch(this.#account.url + path, {
      method: request.method,
      headers: {
        ...request.headers,
        ...(request.json && { "content-type": "application/json" }),
        authorization: `Bearer ${this.#account.apiKey}`,
      },
      body: JSON.stringify(request.json),
      redirect: "manual",
      signal: this.#signal ? AbortSignal.any([this.#signal, deadline]) : deadline,
    });
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of response.body ?? []) {
      size += chunk.length;
      if (size > MAX_REPLY_BYTES) {
        throw new CloudError(
          `The reply to ${this.#requestLine(path, request)} is larger than 16 MiB`,
          "Check that the URL is that of the microsandbox API.",
        );
      }
      chunks.push(chunk);
    }
    return { status: response.status, headers: response.headers, body: Buffer.concat(chunks) };
  }

  #unanswered(path: string, request: CloudRequest, error: Error): CloudError {
    // fetch says only that it failed. Its cause says why, and may hold raw bytes of the exchange, so it is not kept.
    const why = this.quote(String(error.cause || error));
    const outcome =
      error.name === "TimeoutError" ? `got no full reply in ${this.timeouts.requestMs / 1000} s` : `failed: ${why}`;
    return new CloudError(
      `${this.#requestLine(path, request)} ${outcome}`,
      nextStep(request, "Check the URL and the network, and try again."),
    );
  }

  #refusal(path: string, request: CloudRequest, status: number, body: Buffer): CloudError {
    const what = `${this.#requestLine(path, request)} was answered with status ${status}`;
    const hint = status >= 500 ? nextStep(request, "Try again later.") : refusalHint(status);
    return this.fault(what, faultIn(body), hint, status);
  }

  #requestLine(path: string, request: CloudRequest): string {
    return `${request.method ?? "GET"} ${this.#account.url}${this.quote(path)}`;
  }
}

/** A template tag for a URL's path, in which each value stays one segment. */
export function route(parts: TemplateStringsArray, ...values: string[]): string {
  const segments = values.map((value) => {
    if (/^\.{0,2}$/.test(value) || !isWellFormed(value)) {
      throw new InvalidArgumentError(`${JSON.stringify(value)} cannot be a name in the cloud`, "Give another name.");
    }
    return encodeURIComponent(value);
  });
  return String.raw(parts, ...segments);
}

export function isAbsent(error: unknown): boolean {
  return (
    error instanceof CloudError && (error.status === 404 || /^snapshot.*_not_found$/.test(error.serviceCode ?? ""))
  );
}

function faultIn(body: Buffer): v.InferOutput<typeof ServiceFault> {
  try {
    return validated(v.object({ error: ServiceFault }), parseJson(body)).error;
  } catch {
    // A proxy or a web framework answers in its own words.
    return { message: body.toString() || undefined };
  }
}

function refusalHint(status: number): string {
  if (status < 400)
    return "Redirects are not followed, so that the key stays with this server. Give the API's final URL.";
  if (status === 401 || status === 403) return "Check the API key and what it is allowed to do.";
  return status === 429 ? "Try again later." : "Correct the request and try again.";
}

function nextStep(request: CloudRequest, hint: string): string {
  return request.method ? `The request may have taken effect: list the snapshots first. ${hint}` : hint;
}
