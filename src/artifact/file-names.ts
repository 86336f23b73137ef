export const DESCRIPTOR_FILE = "snapshot.json";
export const PAYLOAD_FILE = "upper.ext4";
/** Ours, and ignored by msb. The origin file is only read. */
export const FACTS_FILE = ".msbsnap-facts.json";
export const ORIGIN_FILE = ".msbsnap-origin.json";

export const LEGACY_DESCRIPTOR_FILE = "manifest.json";
/** The legacy descriptor, and what msb leaves behind when it converts one in place. */
export const LEGACY_FILES: readonly string[] = [
  LEGACY_DESCRIPTOR_FILE,
  ".manifest.json.legacy",
  ".snapshot-migration.lock",
];

// msb 0.7 keeps members in group folders, with names and labels outside the descriptor.
export const GROUP_FILE = "group.json";
export const GROUPS_LOCK_FILE = ".groups.lock";
export const GROUP_LOCK_FILE = ".group.lock";
export const MEMBER_NAME_FILE = "group-member.json";
export const LABELS_FILE = "metadata.json";
export const LAYERS_FOLDER = "layers";
export const LAYER_FILE = /^layer_[0-9a-f]{32}\.(raw|qcow2)$/;
export const VOLUMES_FOLDER = "owned";
export const VOLUME_FILE = /^owned\/[\w-]{1,128}\/(directory\.bin|files\/[0-9a-f]{64})$/;
export const SNAPSHOT_ID = /^snap_[0-9a-f]{32}$/;

/** Every small file that an artifact directory of some generation may hold. */
export const SMALL_FILES: readonly string[] = [
  DESCRIPTOR_FILE,
  ...LEGACY_FILES,
  MEMBER_NAME_FILE,
  LABELS_FILE,
  FACTS_FILE,
  ORIGIN_FILE,
];

/** What macOS scatters over folders and archives. */
export function isFinderFile(name: string): boolean {
  return name.startsWith("._") || name === ".DS_Store";
}
