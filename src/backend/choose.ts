import { currentSettings } from "../msb/home.js";
import type { Backend } from "./backend.js";
import { localBackend } from "./local/backend.js";

export async function defaultBackend(): Promise<Backend> {
  return localBackend((await currentSettings()).home);
}
