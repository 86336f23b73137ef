// What a capture keeps of a sandbox's configuration.
import { posix } from "node:path";
import * as v from "valibot";
import type { Descriptor } from "../artifact/descriptor.js";
import { hexOf, sha256Of } from "../artifact/digest.js";
import { JsonObject, Sha256, Word } from "../artifact/schemas.js";
import { UnsupportedError } from "../errors.js";
import type { SandboxInfo } from "./sandboxes.js";

/** Their files belong to the host, so no snapshot holds them. */
const EXTERNAL_MOUNTS = ["Bind", "Named", "DiskImage"];
const KNOWN_MOUNTS = [...EXTERNAL_MOUNTS, "Tmpfs", "Owned"];

export const MSB_CAPTURE_HINT = "Capture it with `msb snapshot create`.";

const Config = v.object({
  image: v.object({ Oci: v.object({ reference: Word, root_disk: v.nullish(v.object({ kind: v.string() })) }) }),
  manifest_digest: Sha256,
  runtime: v.nullish(v.object({ user: v.nullish(v.string()) })),
  mounts: v.nullish(v.array(v.looseObject({ type: v.string(), guest: v.string() })), []),
  checkpoint_restore: v.optional(v.unknown()),
});

/** Strict, because a setting that we do not know may say that the data lies elsewhere. */
const OwnedMount = v.strictObject({
  guest: v.string(),
  storage: v.variant("kind", [
    v.strictObject({ kind: v.literal("directory"), quota_mib: v.nullish(v.number()) }),
    v.strictObject({ kind: v.literal("disk"), capacity_mib: v.number() }),
  ]),
  options: JsonObject,
  stat_virtualization: v.string(),
  host_permissions: v.string(),
});

/** A volume that lives and dies with its sandbox. */
export interface OwnedVolume {
  readonly id: string;
  /** As a descriptor records it. */
  readonly mount: {
    readonly guest: string;
    readonly storage: { readonly kind: "directory" } | { readonly kind: "disk"; readonly capacity_mib: number };
  };
}

export interface SandboxConfig {
  readonly image: Descriptor["image"];
  /** A managed disk holds the upper. A flat one holds the whole root filesystem. */
  readonly layout: "managed" | "flat";
  readonly user: string | null;
  readonly ownedVolumes: readonly OwnedVolume[];
  /** Where the guest had files of the host mounted. */
  readonly externalMounts: readonly string[];
}

/** Refuses a sandbox that a disk snapshot cannot stand for. */
export function configOf({ name, config }: SandboxInfo): SandboxConfig {
  const refusal = (why: string, hint: string): Error => new UnsupportedError(`Sandbox ${name} ${why}`, hint);
  const rootHint = "Only an OCI image with a managed or flat root disk can be captured.";
  const parsed = v.safeParse(Config, config);
  if (!parsed.success) throw refusal("was not made from a pinned OCI image", rootHint);
  const { image, manifest_digest, runtime, mounts, checkpoint_restore } = parsed.output;
  const layout = image.Oci.root_disk?.kind ?? "managed";
  if (layout !== "managed" && layout !== "flat") throw refusal(`has a ${layout} root disk`, rootHint);
  if (checkpoint_restore) throw refusal("was never restored completely", "Remove it, and restore it again.");

  const ownedVolumes = mounts.flatMap(({ type, ...settings }) => {
    const owned = type === "Owned" ? v.safeParse(OwnedMount, settings) : null;
    if (owned?.success) return { id: volumeIdOf(owned.output.guest), mount: owned.output };
    if (!owned && KNOWN_MOUNTS.includes(type)) return [];
    throw refusal(`has a kind of ${type} mount at ${settings.guest} that msbsnap does not know`, MSB_CAPTURE_HINT);
  });
  const external = mounts.filter(({ type }) => EXTERNAL_MOUNTS.includes(type));
  return {
    image: { ref: image.Oci.reference, manifestDigest: manifest_digest },
    layout,
    user: runtime?.user ?? null,
    ownedVolumes,
    externalMounts: [...new Set(external.map(({ guest }) => posix.resolve("/", guest)))].toSorted(),
  };
}

/** msb names a volume by the start of its path in the guest, and a hash of the whole. */
function volumeIdOf(guest: string): string {
  const start = [...guest.replace(/^\/+/, "")].slice(0, 11).join("");
  return `${start.replaceAll(/[^A-Za-z0-9-]/gu, "_")}_${hexOf(sha256Of(guest)).slice(0, 8)}`;
}
