// Reading requests and writing answers, for every route.
import { ReadableStream } from "node:stream/web";
import type { HttpBindings } from "@hono/node-server";
import type { Context, MiddlewareHandler } from "hono";
import { stream } from "hono/streaming";
import * as v from "valibot";
import { orRefuse, parseJson, validated } from "../json.js";
import { InvalidArgumentError, type OperationOptions, type Progress } from "../sdk/index.js";
import { type EventJson, EVENTS_TYPE } from "./contract.js";
import { reported, RequestError } from "./errors.js";

const PROGRESS_INTERVAL_MS = 100;
/** Room for the largest recipe with every character escaped. */
const MAX_BODY_BYTES = 1024 * 1024;

const NoFields = v.strictObject({});
/** An array would pass for an object with no fields. */
const NoArray = v.custom((value) => !Array.isArray(value), "it is an array, not an object");

export interface Env {
  Bindings: HttpBindings;
  /** `signal` is aborted once nobody waits for the answer. */
  Variables: { signal: AbortSignal };
}

/** For a route that takes no body, and no query parameters but these. A misspelt `revision` must not delete. */
export function takesQuery(...names: string[]): MiddlewareHandler<Env> {
  return async (c, next) => {
    checkQuery(c, names);
    await readBody(c, NoFields);
    await next();
  };
}

function checkQuery(c: Context<Env>, names: readonly string[]): void {
  for (const [name, values] of Object.entries(c.req.queries())) {
    if (names.includes(name) && values.length === 1) continue;
    throw new InvalidArgumentError(
      `The query parameter ${JSON.stringify(name)} is ${names.includes(name) ? "repeated" : "unknown"}`,
      `This route takes ${names.join(", ") || "none"}.`,
    );
  }
}

export function flagOf(c: Context<Env>, name: string): boolean {
  const text = c.req.query(name) ?? "false";
  if (text === "true" || text === "false") return text === "true";
  throw new InvalidArgumentError(`The query parameter "${name}" is not a flag`, "Give true or false.");
}

/** For a route that takes a body, and so no query parameters. */
export function bodyOf<Schema extends v.GenericSchema>(
  c: Context<Env>,
  schema: Schema,
): Promise<v.InferOutput<Schema>> {
  checkQuery(c, []);
  return readBody(c, schema);
}

/** An empty body counts as `{}`. */
async function readBody<Schema extends v.GenericSchema>(
  c: Context<Env>,
  schema: Schema,
): Promise<v.InferOutput<Schema>> {
  const bytes = await bytesOf(c);
  return orRefuse(
    () => validated(schema, validated(NoArray, bytes.length === 0 ? {} : parseJson(bytes))),
    (reason) => new InvalidArgumentError(`The request's body is not valid: ${reason}`, "See docs/dashboard.md."),
  );
}

/** Hono's own limit works only when its adapter may replace the global `Request`. */
async function bytesOf(c: Context<Env>): Promise<Buffer> {
  const checkSize = (size: number): void => {
    if (size <= MAX_BODY_BYTES) return;
    // The rest is never read, so the connection cannot carry another request.
    c.header("Connection", "close");
    throw new RequestError(413, "limit_exceeded", "The request's body is larger than 1 MiB", "Send less.");
  };
  checkSize(Number(c.req.header("Content-Length") ?? 0));
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of c.env.incoming.iterator({ destroyOnReturn: false })) {
    checkSize((size += chunk.length));
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Sends the chunks only as fast as the client reads them. If they fail, the connection is cut rather than ended. */
export function streamed(c: Context<Env>, chunks: AsyncIterable<Uint8Array>, type: string): Response {
  return c.body(ReadableStream.from(chunks), 200, { "Content-Type": type });
}

/** Answers with the result of `work`, or, to a client that asks for them, with lines of progress and then the result. */
export async function withProgress<Result extends object>(
  c: Context<Env>,
  work: (options: OperationOptions) => Promise<Result>,
): Promise<Response> {
  const { signal } = c.var;
  if (!c.req.header("Accept")?.includes(EVENTS_TYPE)) return c.json(await work({ signal }));

  c.header("Content-Type", EVENTS_TYPE);
  return stream(c, async (output) => {
    const send = (event: EventJson<Result>): Promise<unknown> => output.writeln(JSON.stringify(event));
    let due = 0;
    const onProgress = (progress: Progress): void => {
      if (performance.now() < due) return;
      due = performance.now() + PROGRESS_INTERVAL_MS;
      void send({ progress });
    };
    try {
      await send({ result: await work({ signal, onProgress }) });
    } catch (error) {
      await send({ error: reported(error, signal) });
    }
  });
}
