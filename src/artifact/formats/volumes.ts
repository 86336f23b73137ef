// The volumes that msb 0.7 captures with a sandbox. An extension lists their files.
import * as v from "valibot";
import { VOLUME_MERKLE } from "../../disk/units.js";
import { UnknownKeyError } from "../../json.js";
import type { Descriptor, LargeFile } from "../descriptor.js";
import { LAYERS_FOLDER, VOLUMES_FOLDER } from "../file-names.js";
import { Blake3, Format, LayerId, Size } from "../schemas.js";

export const OWNED_VOLUMES = "microsandbox.owned-volumes";
const LISTING_FILE = "directory.bin";

const Content = v.object({ bytes: Size, digest: v.pipe(v.string(), v.regex(/^[0-9a-f]{64}$/)) });
const VolumesSchema = v.array(
  v.object({
    mount_id: v.pipe(v.string(), v.regex(/^[\w-]{1,128}$/)),
    data: v.variant("kind", [
      v.object({ kind: v.literal("directory"), descriptor: Content, files: v.array(Content) }),
      v.object({
        kind: v.literal("disk"),
        generation: v.object({
          layers: v.array(
            v.object({ layer_id: LayerId, format: Format, file_size: Size, integrity_root: v.nullish(Blake3) }),
          ),
        }),
      }),
    ]),
  }),
);

export function volumeFilesOf(extensions: Descriptor["extensions"]): LargeFile[] {
  if (!Object.hasOwn(extensions, OWNED_VOLUMES)) return [];
  const parsed = v.safeParse(VolumesSchema, extensions[OWNED_VOLUMES]);
  // Without the list, a copy would leave files behind.
  if (!parsed.success) throw new UnknownKeyError(`extension ${OWNED_VOLUMES} in an unknown form`);
  const files = parsed.output.flatMap(({ mount_id, data }): LargeFile[] => {
    if (data.kind === "disk") {
      return data.generation.layers.map(({ layer_id, format, file_size, integrity_root }) => ({
        file: `${LAYERS_FOLDER}/${layer_id}.${format}`,
        fileSize: file_size,
        integrity: integrity_root ? { algorithm: VOLUME_MERKLE, digest: integrity_root } : null,
      }));
    }
    const hashed = (file: string, { bytes, digest }: v.InferOutput<typeof Content>): LargeFile => ({
      file: `${VOLUMES_FOLDER}/${mount_id}/${file}`,
      fileSize: bytes,
      integrity: { algorithm: "sha256", digest: `sha256:${digest}` },
    });
    return [hashed(LISTING_FILE, data.descriptor), ...data.files.map((each) => hashed(`files/${each.digest}`, each))];
  });
  return [...new Map(files.map((each) => [each.file, each])).values()];
}

/** msb needs each of these, also when it is empty. */
export function volumeFoldersOf({ volumeFiles }: Descriptor): string[] {
  return volumeFiles.flatMap(({ file }) => (file.endsWith(LISTING_FILE) ? file.replace(/[^/]+$/, "files") : []));
}
