import { MsbsnapError } from "../errors.js";

/** There is no `msb` that fits the home, for a build, or no `microsandbox` package that loads, for `Sandbox`. */
export class RuntimeMissingError extends MsbsnapError {
  readonly code = "runtime_missing";
}
