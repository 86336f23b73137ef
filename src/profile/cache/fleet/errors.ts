import { MsbsnapError } from "../../../errors.js";

/** The right to build a profile passed out of this caller's hands. Nothing was published. */
export class LeaseLostError extends MsbsnapError {
  readonly code = "lease_lost";
}
