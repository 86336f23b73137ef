import type { Home } from "../../msb/home.js";
import type { Backend } from "../backend.js";

/** Each operation's code is loaded on first use, to keep start-up short. */
export function localBackend(home: Home): Backend {
  return {
    kind: "local",
    create: async (request) => (await import("./create.js")).create(home, request),
    open: async (target) => (await import("./resolve.js")).open(home, target),
    get: async (reference) => (await import("./resolve.js")).get(home, reference),
    list: async (options) => (await import("./list.js")).list(home, options),
    remove: async (target, options) => (await import("./remove.js")).remove(home, target, options),
    home: async () => home,
  };
}
