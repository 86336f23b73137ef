// The shapes of `snapshot_index` that may be written. Any other is a release of msb that we do not know.
import type { Database } from "../../os/sqlite.js";

export type Shape = "0.6" | "0.7";

const COMMON = [
  "name TEXT",
  "parent_digest TEXT",
  "scope TEXT required",
  "state_kind TEXT required",
  "image_ref TEXT required",
  "image_manifest_digest TEXT required",
  "format TEXT",
  "fstype TEXT",
  "checkpoint_manifest_digest TEXT",
  "size_bytes BIGINT",
  "locality TEXT required",
  "storage_binding_id TEXT",
  "availability TEXT required",
  "migration_state TEXT required",
  "migration_error_code TEXT",
  "created_at DATETIME required",
  "indexed_at DATETIME required",
  "child_count INTEGER required",
  "digest TEXT required",
  "artifact_path TEXT required",
];

const SHAPES: Record<Shape, string[]> = {
  "0.6": [...COMMON, "unique digest", "unique name"],
  "0.7": [
    ...COMMON,
    "snapshot_id TEXT",
    "descriptor_digest TEXT",
    "group_name TEXT",
    "group_path TEXT",
    "unique artifact_path",
    "unique group_path,name",
  ],
};

/** Its columns and keys, and anything through which a write would reach another table. */
const DESCRIBE = `
  SELECT name || ' ' || upper(type) || iif("notnull", ' required', '') FROM pragma_table_info('snapshot_index')
  UNION ALL SELECT 'unique ' || (SELECT group_concat(name) FROM pragma_index_info(list.name))
    FROM pragma_index_list('snapshot_index') AS list WHERE "unique"
  UNION ALL SELECT 'trigger' FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'snapshot_index'
  UNION ALL SELECT 'reference' FROM sqlite_master WHERE sql LIKE '%REFERENCES%snapshot_index%'`;

/** `absent` while msb has yet to make the table. */
export function shapeOf(database: Database): Shape | "absent" | "unknown" {
  const found = database.prepare<[], string>(DESCRIBE).pluck().all().toSorted().join(";");
  if (found === "") return "absent";
  return (["0.6", "0.7"] as const).find((shape) => SHAPES[shape].toSorted().join(";") === found) ?? "unknown";
}
