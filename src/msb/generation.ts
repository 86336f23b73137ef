import { queryMsb } from "./database.js";
import type { Home } from "./home.js";

/** The first of the migrations with which msb 0.7 takes over a home. */
const MIGRATION_OF_0_7 = "m20260829_000001_split_snapshot_identity";

/** The newest line of msb that has opened this home. Null if msb has never run in it. */
export function generationOf(home: Home): "0.6" | "0.7" | null {
  return queryMsb(home, (database) => {
    if (!database.prepare("SELECT 1 FROM sqlite_master WHERE name = 'seaql_migrations'").get()) return null;
    return database.prepare("SELECT 1 FROM seaql_migrations WHERE version = ?").get(MIGRATION_OF_0_7) ? "0.7" : "0.6";
  });
}
