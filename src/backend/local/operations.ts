// Each operation's code is loaded on first use, to keep start-up short.
import { lazy } from "../../lazy.js";

export const operations = {
  create: lazy(() => import("./create/create.js")),
  get: lazy(() => import("./get.js")),
  list: lazy(() => import("./list.js")),
  load: lazy(() => import("./load/load.js")),
  remove: lazy(() => import("./remove.js")),
  save: lazy(() => import("./save/save.js")),
  verify: lazy(() => import("./verify/verify.js")),
};
