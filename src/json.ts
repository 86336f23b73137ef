import { isUtf8 } from "node:buffer";
import { type JSONVisitor, printParseErrorCode, visit } from "jsonc-parser";
import * as v from "valibot";
import { UnsupportedError } from "./errors.js";

const utf8 = new TextDecoder();

/** An object has every key that it needs, and another. Damage seldom does that, and a newer writer often. */
export class UnknownKeyError extends SyntaxError {}

/**
 * Parses strict JSON as editors save it: UTF-8, with or without a byte-order mark.
 * Throws a `SyntaxError` that names the line, also for a repeated key, where `JSON.parse` would drop a value.
 */
export function parseJson(bytes: Uint8Array): unknown {
  if (!isUtf8(bytes) || bytes.includes(0)) throw new SyntaxError("it is not UTF-8 text");
  const text = utf8.decode(bytes);
  let value: unknown;
  try {
    value = JSON.parse(text);
    if (JSON.stringify(value) === text) return value;
  } catch {
    // The slower parser below says where the fault is.
  }
  checkSyntax(text);
  return value ?? JSON.parse(text);
}

/** Checks `value` against `schema`. Throws a `SyntaxError` that names the first wrong field. */
export function validated<Schema extends v.GenericSchema>(schema: Schema, value: unknown): v.InferOutput<Schema> {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const field = v.getDotPath(issue);
  if (issue.path?.at(-1)?.origin === "key" && issue.kind === "schema") {
    if (issue.input === undefined) throw new SyntaxError(`missing key "${field}"`);
    throw new UnknownKeyError(`unknown key "${field}"`);
  }
  const problem = issue.message.slice(0, 300);
  throw new SyntaxError(field ? `"${field}": ${problem}` : problem);
}

/** Parses a format of our own. Its version is checked first, since a newer one may have any shape. */
export function parseVersioned<Schema extends v.GenericSchema>(
  schema: Schema,
  bytes: Uint8Array,
  newest: number,
  where: string,
): v.InferOutput<Schema> {
  const value = validated(v.looseObject({ version: v.pipe(v.number(), v.minValue(1)) }), parseJson(bytes));
  if (value.version <= newest) return validated(schema, value);
  throw new UnsupportedError(`${where} is of version ${value.version}`, "Use a newer msbsnap.");
}

/** Runs a parser, and turns what it rejects into the error that `refusal` makes of the reason. */
export function orRefuse<Value>(parse: () => Value, refusal: (reason: string) => Error): Value {
  try {
    return parse();
  } catch (error) {
    throw error instanceof SyntaxError ? refusal(error.message) : error;
  }
}

/** Builds no tree, which would take fifty times the text's size. */
function checkSyntax(text: string): void {
  const keys: Array<Set<string>> = [];
  const visitor: JSONVisitor = {
    onObjectBegin: () => void keys.push(new Set()),
    onObjectEnd: () => void keys.pop(),
    onObjectProperty(key, _offset, _length, line) {
      if (keys.at(-1)?.has(key)) throw new SyntaxError(`key "${key}" is repeated on line ${line + 1}`);
      keys.at(-1)?.add(key);
    },
    onError(code, _offset, _length, line) {
      const problem = printParseErrorCode(code).replace(/\B[A-Z]/g, " $&");
      throw new SyntaxError(`${problem.toLowerCase()} on line ${line + 1} of the JSON`);
    },
  };
  try {
    visit(text, visitor, { disallowComments: true });
  } catch (cause) {
    throw cause instanceof RangeError ? new SyntaxError("it is nested too deeply", { cause }) : cause;
  }
}
