import type { Home } from "../../msb/home.js";
import type { Backend } from "../backend.js";
import { operations } from "./operations.js";

export function localBackend(home: Home): Backend {
  return {
    kind: "local",
    create: async (request) => (await operations.create()).create(home, request),
    open: async (target) => (await operations.get()).open(home, target),
    get: async (reference) => (await operations.get()).get(home, reference),
    list: async (options) => (await operations.list()).list(home, options),
    async remove(target, options) {
      const failure = (await (await operations.remove()).remove(home, [target], options)).get(target);
      if (failure) throw failure;
    },
    home: async () => home,
  };
}
