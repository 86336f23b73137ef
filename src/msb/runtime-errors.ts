import { MsbsnapError } from "../errors.js";

/** The `microsandbox` package, which boots sandboxes, is not installed or cannot be loaded. */
export class RuntimeMissingError extends MsbsnapError {
  readonly code = "runtime_missing";
}
