import { join } from "node:path";

/** The bundles that are loaded by their paths. The same step leads there from this file and from any bundle of it. */
export const BUILT: string = join(import.meta.dirname, "../dist");
