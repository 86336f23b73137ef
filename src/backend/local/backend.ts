import { lazy } from "../../lazy.js";
import type { Home } from "../../msb/home.js";
import type { Backend } from "../backend.js";

// Each operation's code is loaded on first use, to keep start-up short.
const resolving = lazy(() => import("./resolve.js"));
const listing = lazy(() => import("./list.js"));

export function localBackend(home: Home): Backend {
  return {
    kind: "local",
    create: async (request) => (await import("./create.js")).create(home, request),
    open: async (target) => (await resolving()).open(home, target),
    get: async (reference) => (await resolving()).get(home, reference),
    list: async (options) => (await listing()).list(home, options),
    remove: async (target, options) => (await import("./remove.js")).remove(home, target, options),
    home: async () => home,
  };
}
