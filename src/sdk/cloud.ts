export { type DefaultBackend, setDefaultBackend } from "../backend/choice.js";
export { CloudAuthError, CloudError } from "../backend/cloud/errors.js";
export { RuntimeMissingError } from "../msb/runtime-errors.js";
export { Sandbox } from "./sandbox.js";
export type { SandboxBuilder, SandboxHandle, SandboxPage } from "./sandbox-types.js";
