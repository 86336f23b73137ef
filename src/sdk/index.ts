export * from "../errors.js";
export type { OperationOptions, Progress } from "../progress.js";
export * from "./cloud.js";
export * from "./contents.js";
export * from "./profiles.js";
export * from "./remotes.js";
export * from "./workspaces.js";
