import * as v from "valibot";
import { validated } from "../../json.js";
import { identityOf, labelsText } from "../canonical.js";
import type { Descriptor } from "../descriptor.js";
import { LEGACY_DESCRIPTOR_FILE } from "../file-names.js";
import { LabelsSchema, Sha256, Text, Word } from "../schemas.js";
import { canonicalTime, Timestamp } from "../timestamp.js";
import { ImageSchema, storedUpper, upperLayer, UpperSchema } from "./0.6.js";
import type { DescriptorFormat } from "./format.js";

const LegacySchema = v.strictObject({
  schema: v.literal(1),
  format: v.literal("raw"),
  fstype: Word,
  image: ImageSchema,
  parent: v.nullable(Sha256),
  created_at: Timestamp,
  labels: LabelsSchema,
  upper: UpperSchema,
  source_sandbox: v.nullable(Text),
});

/** The `manifest.json` of msb 0.6.6 and earlier. */
export const legacyFormat: DescriptorFormat = {
  parse: (value) => (value.schema === 1 && "upper" in value ? parseLegacy(value) : null),
  plainNames: [LEGACY_DESCRIPTOR_FILE],
};

function parseLegacy(value: unknown): Descriptor {
  const { labels, upper, source_sandbox, ...front } = validated(LegacySchema, value);
  const back = JSON.stringify({ upper: storedUpper(upper), source_sandbox });
  return {
    generation: "legacy",
    ...identityOf(`${JSON.stringify(front).slice(0, -1)},"labels":${labelsText(labels)},${back.slice(1)}`),
    scope: "disk",
    createdAt: canonicalTime(front.created_at),
    parent: front.parent,
    image: { ref: front.image.ref, manifestDigest: front.image.manifest_digest },
    sourceSandbox: source_sandbox,
    labels,
    fstype: front.fstype,
    layers: [upperLayer(upper, "raw")],
    diskSize: upper.size_bytes,
    volumeFiles: [],
    rootLayout: "managed",
    extensions: {},
    requires: [],
  };
}
