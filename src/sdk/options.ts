// A misspelt `dryRun` must not delete, so every call checks what a program without types may have passed.
import { InvalidArgumentError } from "../errors.js";

const KINDS = {
  flag: ["true or false", (value) => typeof value === "boolean"],
  // An unset variable gives an empty string, which as a path would mean the current folder.
  text: ["a string that is not empty", (value) => typeof value === "string" && value !== ""],
  number: ["a number", (value) => typeof value === "number" && !Number.isNaN(value)],
  function: ["a function", (value) => typeof value === "function"],
  list: ["an array", Array.isArray],
  signal: ["an AbortSignal", (value) => isObject(value) && "aborted" in value && "addEventListener" in value],
  snapshot: ["a reference or a snapshot", (value) => typeof value === "string" || isObject(value)],
  input: [
    "a path or a stream of bytes",
    (value) => typeof value === "string" || (isObject(value) && Symbol.asyncIterator in value),
  ],
  output: [
    "a path or a Writable",
    (value) => typeof value === "string" || (isObject(value) && "write" in value && "destroy" in value),
  ],
  labels: [
    "an object of strings",
    (value) => isPlain(value) && Object.values(value).every((each) => typeof each === "string"),
  ],
} satisfies Record<string, [string, (value: unknown) => boolean]>;

type Kind = keyof typeof KINDS;

/** Names every option of a call but the two that all take, so that the compiler notices one that is left out. */
export type OptionKinds<Options> = Record<Exclude<keyof Options, "signal" | "onProgress">, Kind>;

export function checkArgument(name: string, value: unknown, kind: Kind): void {
  const [wanted, fits] = KINDS[kind];
  if (!fits(value)) throw new InvalidArgumentError(`${name} is ${typeOf(value)}`, `Give ${wanted}.`);
}

/** An option that is `undefined` counts as not given. */
export function checkOptions<Options extends object>(options: Options, own: NoInfer<OptionKinds<Options>>): void {
  if (!isPlain(options))
    throw new InvalidArgumentError(`The options are ${typeOf(options)}`, "Give an object, or leave them out.");
  const kinds: Record<string, Kind> = { ...own, signal: "signal", onProgress: "function" };
  for (const name of Object.keys(options)) {
    if (Object.hasOwn(kinds, name)) continue;
    throw new InvalidArgumentError(
      `There is no option ${JSON.stringify(name)}`,
      `This call takes ${Object.keys(kinds).join(", ")}.`,
    );
  }
  for (const [name, kind] of Object.entries(kinds)) {
    const value: unknown = Reflect.get(options, name);
    if (value !== undefined) checkArgument(`The option ${name}`, value, kind);
  }
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

/** Not an array, a `Map`, a promise or a signal, whose keys would be passed over. */
function isPlain(value: unknown): value is object {
  return Object.prototype.toString.call(value) === "[object Object]";
}

function typeOf(value: unknown): string {
  if (value === "") return "empty";
  if (value === null || value === undefined || Number.isNaN(value)) return String(value);
  return `of the type ${isObject(value) ? (value.constructor?.name ?? "object") : typeof value}`;
}
