import { findNodeAtLocation, type Node, parseTree } from "jsonc-parser";
import * as v from "valibot";
import { LimitExceededError } from "../../errors.js";
import { validated } from "../../json.js";
import { identityOf, labelsText, objectText, sortedByKey } from "../canonical.js";
import { type Descriptor, type Integrity, type Layer, storedIntegrity } from "../descriptor.js";
import { DESCRIPTOR_FILE, LEGACY_FILES, PAYLOAD_FILE } from "../file-names.js";
import {
  checkRequires,
  Format,
  IntegritySchema,
  JsonObject,
  LabelsSchema,
  Sha256,
  Size,
  Text,
  Word,
} from "../schemas.js";
import { canonicalTime, Timestamp } from "../timestamp.js";
import type { DescriptorFormat } from "./format.js";

const MAX_EXTENSION_DEPTH = 100;
/** Their syntax tree takes a hundred times as much. No msb writes an extension in this format. */
const MAX_LENGTH_WITH_EXTENSIONS = 64 << 10;

export const ImageSchema = v.strictObject({ ref: Word, manifest_digest: Sha256 });

export const UpperSchema = v.pipe(
  v.strictObject({
    file: v.pipe(
      Word,
      v.check((file) => !/[/\\\0]|^\.\.?$/.test(file), "expected a file name with no folder"),
      v.notValues([DESCRIPTOR_FILE, ...LEGACY_FILES], "that file name is reserved"),
    ),
    size_bytes: Size,
    integrity: IntegritySchema,
  }),
  v.check(
    (upper) => (upper.integrity?.size ?? upper.size_bytes) === upper.size_bytes,
    "logical_size is not size_bytes",
  ),
);

const DescriptorSchema = v.strictObject({
  schema: v.literal(1),
  artifact: v.literal("snapshot"),
  scope: v.picklist(["disk", "resumable"]),
  created_at: Timestamp,
  parent: v.nullable(Sha256),
  image: ImageSchema,
  source_sandbox: v.nullable(Text),
  state: v.variant("kind", [
    v.strictObject({ kind: v.literal("file"), format: Format, fstype: Word, upper: UpperSchema }),
    v.strictObject({ kind: v.literal("checkpoint"), checkpoint_id: Word, manifest: Sha256 }),
  ]),
  labels: LabelsSchema,
  extensions: JsonObject,
  requires: v.array(Text),
});

type Stored = v.InferOutput<typeof DescriptorSchema>;

/** The format of msb 0.6.7 to 0.6.18. */
export const format06: DescriptorFormat = {
  parse: (value, source) => (value.schema === 1 && !("upper" in value) ? parse(value, source) : null),
  plainNames: [],
};

function parse(value: unknown, source: () => string): Descriptor {
  const stored = validated(DescriptorSchema, value);
  if (stored.state.kind === "file" && stored.scope !== "disk") throw new SyntaxError('a file state needs scope "disk"');
  checkRequires(stored.requires, stored.extensions);
  return descriptorOf(stored, Object.keys(stored.extensions).length > 0 ? extensionsText(source()) : "{}");
}

type Fields = Pick<Descriptor, "createdAt" | "parent" | "image" | "sourceSandbox" | "labels" | "fstype">;

/** A new descriptor for one raw disk. It has no extensions, since msb 0.7 refuses this format with any. */
export function newDescriptor06(
  fields: Fields,
  size: number,
  integrity: Integrity | null,
  file: string = PAYLOAD_FILE,
): Descriptor {
  const stored: Stored = {
    schema: 1,
    artifact: "snapshot",
    scope: "disk",
    created_at: fields.createdAt,
    parent: fields.parent,
    image: { ref: fields.image.ref, manifest_digest: fields.image.manifestDigest },
    source_sandbox: fields.sourceSandbox,
    state: { kind: "file", format: "raw", fstype: fields.fstype, upper: { file, size_bytes: size, integrity } },
    labels: sortedByKey(fields.labels.map(([key, value]) => [key, value])),
    extensions: {},
    requires: [],
  };
  return descriptorOf(stored, "{}");
}

export function storedUpper({ file, size_bytes, integrity }: v.InferOutput<typeof UpperSchema>): object {
  return { file, size_bytes, integrity: storedIntegrity(integrity) };
}

export function upperLayer(upper: v.InferOutput<typeof UpperSchema>, format: Layer["format"]): Layer {
  return {
    id: null,
    file: upper.file,
    format,
    fileSize: upper.size_bytes,
    diskSize: upper.size_bytes,
    integrity: upper.integrity,
  };
}

function descriptorOf(stored: Stored, extensions: string): Descriptor {
  const { scope, parent, image, source_sandbox, state, labels, requires } = stored;
  const createdAt = canonicalTime(stored.created_at);
  const disk = state.kind === "file" ? state : null;
  const front = JSON.stringify({
    schema: 1,
    artifact: "snapshot",
    scope,
    created_at: createdAt,
    parent,
    image,
    source_sandbox,
    state: disk ? { ...disk, upper: storedUpper(disk.upper) } : state,
  });
  const back = `"labels":${labelsText(labels)},"extensions":${extensions},"requires":${JSON.stringify(requires)}`;
  return {
    generation: "0.6",
    ...identityOf(`${front.slice(0, -1)},${back}}`),
    scope,
    createdAt,
    parent,
    image: { ref: image.ref, manifestDigest: image.manifest_digest },
    sourceSandbox: source_sandbox,
    labels,
    fstype: disk?.fstype ?? "",
    layers: disk ? [upperLayer(disk.upper, disk.format)] : [],
    diskSize: disk?.upper.size_bytes ?? null,
    checkpoint: state.kind === "checkpoint" ? state.manifest : undefined,
    volumeFiles: [],
    rootLayout: "managed",
    extensions: stored.extensions,
    requires,
  };
}

/** From the source text, because `JSON.parse` turns `1.0` into `1` and rounds integers past 2^53. */
function extensionsText(source: string): string {
  if (source.length > MAX_LENGTH_WITH_EXTENSIONS)
    throw new LimitExceededError(
      "A descriptor with extensions is over the limit of 64 KiB",
      "Keep large data out of them.",
    );
  const write = (node: Node, depth: number): string => {
    if (depth > MAX_EXTENSION_DEPTH) throw new SyntaxError('"extensions" is nested too deeply');
    const children = node.children ?? [];
    if (node.type === "array") return `[${children.map((child) => write(child, depth + 1)).join(",")}]`;
    if (node.type === "number") return numberText(source.slice(node.offset, node.offset + node.length));
    if (node.type !== "object") return JSON.stringify(node.value);
    const pairs = children.map((property) => property.children as [Node, Node]);
    return objectText(sortedByKey(pairs.map(([key, value]) => [key.value as string, write(value, depth + 1)])));
  };
  return write(findNodeAtLocation(parseTree(source) as Node, ["extensions"]) as Node, 0);
}

/** As msb prints it: 64-bit integers as they are, and anything else as the shortest float. */
function numberText(spelled: string): string {
  if (/^(0|-?[1-9]\d*)$/.test(spelled) && BigInt(spelled) >= -(2n ** 63n) && BigInt(spelled) < 2n ** 64n)
    return spelled;
  const value = Number(spelled);
  if (!Number.isFinite(value)) throw new SyntaxError(`the number ${spelled.slice(0, 40)} is out of range`);
  if (value === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  if (Math.abs(value) < 1e-5 || Math.abs(value) >= 1e16) return value.toExponential();
  return Number.isInteger(value) ? `${value}.0` : String(value);
}
