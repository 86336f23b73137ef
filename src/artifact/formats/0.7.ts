import { randomBytes } from "node:crypto";
import * as v from "valibot";
import { parseJson, validated } from "../../json.js";
import { labelsText, objectText, sortedByKey } from "../canonical.js";
import { type Descriptor, type Integrity, type Labels, type Layer, storedIntegrity } from "../descriptor.js";
import { sha256Of } from "../digest.js";
import { LABELS_FILE, LAYERS_FOLDER } from "../file-names.js";
import {
  checkRequires,
  Format,
  IntegritySchema,
  JsonObject,
  LabelsSchema,
  LayerId,
  Sha256,
  Size,
  SnapshotId,
  Text,
  Word,
} from "../schemas.js";
import { canonicalTime, Timestamp, toUtc } from "../timestamp.js";
import type { DescriptorFormat } from "./format.js";
import { volumeFilesOf } from "./volumes.js";

const LAYERED_SCHEMA = "microsandbox.snapshot/1";
const LABELS_SCHEMA = "microsandbox.snapshot-metadata/1";
const MAX_DEPTH = 66;

const FileState = v.strictObject({
  kind: v.literal("file"),
  disk_format: Format,
  filesystem: Word,
  head: LayerId,
  virtual_size: Size,
  layers: v.pipe(
    v.array(
      v.strictObject({
        layer_id: LayerId,
        backing: v.nullable(LayerId),
        format: Format,
        virtual_size: Size,
        payload: v.strictObject({ file_kind: v.literal("regular"), integrity: IntegritySchema }),
      }),
    ),
    v.minLength(1),
    v.maxLength(256),
  ),
});

const LayeredSchema = v.strictObject({
  schema: v.literal(LAYERED_SCHEMA),
  snapshot_id: SnapshotId,
  scope: v.picklist(["file", "checkpoint"]),
  parent: v.nullable(SnapshotId),
  capture: v.strictObject({
    consistency: v.picklist(["crash-consistent", "filesystem-consistent", "application-consistent"]),
    created_at: Timestamp,
    source_checkpoint: v.unknown(),
    source_lineage: v.nullable(Text),
  }),
  image: v.strictObject({ reference: Word, manifest_digest: Sha256 }),
  root_disk: v.optional(v.looseObject({ layout: v.string() }), { layout: "managed" }),
  state: v.variant("kind", [FileState, v.looseObject({ kind: v.literal("checkpoint") })]),
  extensions: JsonObject,
  requires: v.array(Text),
});

/** The format of msb 0.7, which keeps labels in a file of their own. */
export const format07: DescriptorFormat = {
  parse: (value) => (value.schema === LAYERED_SCHEMA ? parseLayered(value) : null),
  readSideFiles: (descriptor, read) => ({ ...descriptor, labels: read(LABELS_FILE, parseLabels) ?? [] }),
  writeSideFiles: ({ labels }) =>
    labels.length > 0 ? [[LABELS_FILE, `{"schema":"${LABELS_SCHEMA}","labels":${labelsText(labels)}}`]] : [],
  plainNames: [LABELS_FILE],
};

function parseLayered(value: unknown): Descriptor {
  const { snapshot_id, scope, parent, capture, image, root_disk, state, extensions, requires } = validated(
    LayeredSchema,
    value,
  );
  if (scope !== state.kind) throw new SyntaxError('"scope" is not the kind of its state');
  checkRequires(requires, extensions);
  const disk = state.kind === "file" ? state : null;
  const text = sortedText(
    { ...(value as object), root_disk, capture: { ...capture, created_at: toUtc(capture.created_at) } },
    0,
  );
  return {
    generation: "0.7",
    text,
    digest: sha256Of(text),
    id: snapshot_id,
    scope: disk ? "disk" : "resumable",
    createdAt: canonicalTime(capture.created_at),
    parent,
    image: { ref: image.reference, manifestDigest: image.manifest_digest },
    sourceSandbox: capture.source_lineage,
    labels: [],
    fstype: disk?.filesystem ?? "",
    layers: disk ? layersOf(disk) : [],
    diskSize: disk?.virtual_size ?? null,
    volumeFiles: volumeFilesOf(extensions),
    rootLayout: root_disk.layout,
    extensions,
    requires,
  };
}

export interface NewLayer extends Pick<Layer, "format" | "diskSize"> {
  readonly id: string;
  readonly integrity: Integrity | null;
}

type Fields = Pick<Descriptor, "createdAt" | "parent" | "image" | "sourceSandbox" | "labels" | "fstype"> &
  Partial<Pick<Descriptor, "id" | "rootLayout" | "extensions" | "requires">> & { readonly layers: readonly NewLayer[] };

export function newId(kind: "snap" | "layer" | "vol"): string {
  return `${kind}_${randomBytes(16).toString("hex")}`;
}

/** `parent` is an id, and `layers` has the oldest first. */
export function newDescriptor07(fields: Fields): Descriptor {
  const { layers, image } = fields;
  const top = layers.at(-1) as NewLayer;
  const descriptor = parseLayered({
    schema: LAYERED_SCHEMA,
    snapshot_id: fields.id ?? newId("snap"),
    scope: "file",
    parent: fields.parent,
    capture: {
      consistency: "crash-consistent",
      created_at: fields.createdAt,
      source_checkpoint: null,
      source_lineage: fields.sourceSandbox,
    },
    image: { reference: image.ref, manifest_digest: image.manifestDigest },
    root_disk: { layout: fields.rootLayout ?? "managed" },
    state: {
      kind: "file",
      disk_format: top.format,
      filesystem: fields.fstype,
      head: top.id,
      virtual_size: top.diskSize,
      layers: layers.map(({ id, format, diskSize, integrity }, index) => ({
        layer_id: id,
        backing: layers[index - 1]?.id ?? null,
        format,
        virtual_size: diskSize,
        payload: { file_kind: "regular", integrity: storedIntegrity(integrity) },
      })),
    },
    extensions: fields.extensions ?? {},
    requires: (fields.requires ?? []).toSorted(),
  });
  return { ...descriptor, labels: sortedByKey(fields.labels) };
}

function parseLabels(bytes: Uint8Array): Labels {
  const schema = v.object({ schema: v.literal(LABELS_SCHEMA), labels: LabelsSchema });
  return validated(schema, parseJson(bytes)).labels;
}

function layersOf({ layers, head, disk_format, virtual_size }: v.InferOutput<typeof FileState>): Layer[] {
  const top = layers.at(-1);
  if (top?.layer_id !== head || top.format !== disk_format || top.virtual_size !== virtual_size) {
    throw new SyntaxError('"state" does not agree with its last layer');
  }
  if (new Set(layers.map((layer) => layer.layer_id)).size < layers.length)
    throw new SyntaxError("a layer id is repeated");
  return layers.map(({ layer_id: id, backing, format, virtual_size: size, payload: { integrity } }, index) => {
    if (backing !== (layers[index - 1]?.layer_id ?? null) || (index > 0 && format !== "qcow2")) {
      throw new SyntaxError(`${id} is not a qcow2 layer over the one before it`);
    }
    const fileSize = format === "raw" ? size : (integrity?.size ?? null);
    if ((integrity?.size ?? fileSize) !== fileSize) throw new SyntaxError(`logical_size is not the size of ${id}`);
    return { id, file: `${LAYERS_FOLDER}/${id}.${format}`, format, fileSize, diskSize: size, integrity };
  });
}

function sortedText(value: unknown, depth: number): string {
  if (depth > MAX_DEPTH) throw new SyntaxError("it is nested too deeply");
  if (Array.isArray(value)) return `[${value.map((item) => sortedText(item, depth + 1)).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1));
  return objectText(entries.map(([key, item]) => [key, sortedText(item, depth + 1)]));
}
