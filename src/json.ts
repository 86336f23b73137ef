import { isUtf8 } from "node:buffer";
import { type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import * as v from "valibot";

/**
 * Parses strict JSON as editors save it: UTF-8, with or without a byte-order mark.
 * Throws a `SyntaxError` that names the line, also for a repeated key, where `JSON.parse` would drop a value.
 */
export function parseJson(bytes: Uint8Array): unknown {
  if (!isUtf8(bytes) || bytes.includes(0)) throw new SyntaxError("it is not UTF-8 text");
  const text = new TextDecoder().decode(bytes);
  let value: unknown;
  try {
    value = JSON.parse(text);
    if (JSON.stringify(value) === text) return value;
  } catch {
    // The slower parser below says where the fault is.
  }
  rejectRepeatedKeys(parseJsonTree(text), text);
  return value;
}

/** The syntax tree, for a caller that needs each number as it was spelled. */
export function parseJsonTree(text: string): Node {
  const errors: ParseError[] = [];
  let tree: Node | undefined;
  try {
    tree = parseTree(text, errors, { disallowComments: true });
  } catch (cause) {
    throw new SyntaxError("it is nested too deeply", { cause });
  }
  const [fault] = errors;
  if (!fault && tree) return tree;
  const problem = fault ? printParseErrorCode(fault.error).replace(/\B[A-Z]/g, " $&") : "no value";
  throw new SyntaxError(`${problem.toLowerCase()} on line ${lineAt(text, fault?.offset ?? 0)} of the JSON`);
}

/** Checks `value` against `schema`. Throws a `SyntaxError` that names the first wrong field. */
export function validated<Schema extends v.GenericSchema>(schema: Schema, value: unknown): v.InferOutput<Schema> {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const field = v.getDotPath(issue);
  if (issue.path?.at(-1)?.origin === "key" && issue.kind === "schema") {
    throw new SyntaxError(`${issue.input === undefined ? "missing" : "unknown"} key "${field}"`);
  }
  const problem = issue.message.slice(0, 300);
  throw new SyntaxError(field ? `"${field}": ${problem}` : problem);
}

function rejectRepeatedKeys(root: Node, text: string): void {
  const pending = [root];
  for (let node = pending.pop(); node; node = pending.pop()) {
    const keys = new Set<unknown>();
    for (const child of node.children ?? []) {
      pending.push(child);
      if (node.type !== "object") continue;
      const key: unknown = child.children?.[0]?.value;
      if (keys.has(key)) throw new SyntaxError(`key "${key}" is repeated on line ${lineAt(text, child.offset)}`);
      keys.add(key);
    }
  }
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}
