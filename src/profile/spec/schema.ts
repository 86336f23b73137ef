import * as v from "valibot";
import { isWellFormed } from "../../artifact/schemas.js";
import { durationMs } from "./settings.js";

const MAX_STEP_TIMEOUT_MS = 24 * 3600_000;

/** Text that can be handed to a program. */
export const Text = v.pipe(
  v.string(),
  v.check((text) => !text.includes("\0"), "it cannot hold a NUL character"),
  v.check(isWellFormed, "it is not valid Unicode"),
);

/** Text of one form, which may have white space around it. */
function token(form: string, expected: string): v.GenericSchema<string> {
  return v.pipe(v.string(), v.maxLength(2048), v.regex(new RegExp(`^\\s*(?:${form})\\s*$`), expected), v.trim());
}

function documented<Schema extends v.GenericSchema>(
  schema: Schema,
  text: string,
): v.GenericSchema<v.InferInput<Schema>, v.InferOutput<Schema>> {
  return v.pipe(schema, v.description(text));
}

function list<Item extends v.GenericSchema>(
  item: Item,
  text: string,
): v.GenericSchema<v.InferInput<Item>[] | undefined, v.InferOutput<Item>[]> {
  return v.optional(v.pipe(v.array(item), v.maxLength(1000), v.description(text)), []);
}

const NpmPackage = v.strictObject({
  type: v.literal("npm"),
  package: token(
    "(?:@[\\w~][\\w.~-]*/)?[\\w~][\\w.~-]*",
    'expected a package name alone, such as "@scope/name"; its version goes in "version"',
  ),
  version: v.optional(
    documented(token("[!-~][ -~]*", "expected a version, a range, a tag or a URL"), "A version, range, tag or URL."),
    "latest",
  ),
});

const NamedPackage = v.strictObject({
  type: v.literal("system"),
  // apt takes a trailing hyphen as an order to remove the package.
  package: token("\\w(?:[\\w.+:-]*[\\w+])?", "expected one package name, with no version"),
});

const DownloadedPackage = v.strictObject({
  type: v.literal("system"),
  url: v.pipe(
    token("https://[^\\s/@]+/\\S*", "expected an https:// URL with no user name or password"),
    v.check((url) => URL.canParse(url), "it is not a valid URL"),
  ),
  sha256: v.pipe(token("[0-9a-fA-F]{64}", "expected 64 hex digits"), v.toLowerCase()),
});

/** A union that reports the fault in the form which the input was meant to have, and not merely that none fits. */
function oneOf<const Forms extends v.GenericSchema[]>(
  forms: Forms,
  choose: (input: unknown) => Forms[number],
): v.GenericSchema<v.InferInput<Forms[number]>, v.InferOutput<Forms[number]>> {
  // The JSON Schema generator asks with no input.
  return v.lazy((input) => (input === undefined ? v.union(forms) : choose(input)));
}

const KnownType = v.object({ type: v.picklist(["npm", "system"]) });
const Dependency = oneOf([NpmPackage, NamedPackage, DownloadedPackage], (input) => {
  if (!v.is(KnownType, input)) return KnownType as never;
  if (input.type === "npm") return NpmPackage;
  return "url" in input || "sha256" in input ? DownloadedPackage : NamedPackage;
});

const Command = v.strictObject({
  cmd: token("[\\w./][\\w./+-]*", 'expected one program; its arguments go in "args"'),
  args: list(Text, "Passed as they are, with no shell."),
  sudo: v.optional(documented(v.boolean(), "Run it as root, whoever the image's user is."), false),
  pinned: v.optional(documented(v.boolean(), "It gives the same result every time. The default in a baseline.")),
});

const HostPath = v.pipe(Text, v.nonEmpty("a path cannot be empty"));
const File = v.strictObject({
  source: documented(HostPath, "A file on this machine, relative to the file that declares it."),
  path: v.pipe(Text, v.regex(/^(?:\/(?!\.\.?(?:\/|$))[^/]+)+$/, "expected the absolute path of a file in the sandbox")),
});

const Variables = v.record(v.pipe(v.string(), v.regex(/^[A-Za-z_]\w*$/, "expected a variable's name")), Text);
/** v.record() would leave these names out without a word. */
const Env = v.lazy((input) => {
  const name = ["__proto__", "prototype", "constructor"].find((key) => Object.hasOwn(input ?? {}, key));
  return name ? v.never(`a variable cannot be named ${name}`) : Variables;
});

const declarations = {
  $schema: v.optional(v.string()),
  name: v.optional(
    documented(
      v.pipe(Text, v.nonEmpty("a name cannot be empty"), v.maxLength(200)),
      "Used in messages. It is not hashed.",
    ),
  ),
  dependencies: list(Dependency, "npm packages, and system packages by name or by URL."),
  postinstall: list(Command, "Commands that run in order once the packages are installed."),
  files: list(File, "Files that are copied in before anything is installed. Their contents are hashed."),
  env: v.optional(documented(Env, "Variables for the build's steps. Not for secrets."), {}),
};

export const DeclarationsSchema = v.strictObject(declarations);
const Included = oneOf([HostPath, DeclarationsSchema], (input) =>
  typeof input === "string" ? HostPath : DeclarationsSchema,
);

export const ProfileSchema = v.strictObject({
  image: documented(token("[\\w][\\w.:/@-]*", "expected an image reference"), "The OCI image to start from."),
  ...declarations,
  baseline: v.optional(documented(Included, "Declarations that come first, or the file that holds them.")),
  plugins: list(Included, "Declarations that follow the baseline, or the files that hold them."),
  pullPolicy: v.optional(v.picklist(["always", "if-missing", "never"]), "if-missing"),
  network: v.optional(documented(v.boolean(), "Whether the builder can reach the network."), true),
  diskMiB: v.optional(
    documented(v.pipe(v.number(), v.integer(), v.minValue(128), v.maxValue(2 ** 22)), "The size of the disk."),
    4096,
  ),
  stepTimeout: v.optional(
    v.pipe(
      v.string(),
      v.regex(/^[\d.]+ ?[A-Za-z]+$/, 'expected a duration with its unit, such as "30m"'),
      v.check((text) => {
        const limit = durationMs(text);
        return limit > 0 && limit <= MAX_STEP_TIMEOUT_MS;
      }, 'expected a duration of at most a day, such as "30m"'),
      v.description("How long each step may take."),
    ),
    "30m",
  ),
});

export type CheckedDeclarations = v.InferOutput<typeof DeclarationsSchema>;
export type CheckedProfile = v.InferOutput<typeof ProfileSchema>;
