import { MsbsnapError } from "../errors.js";

/** The expected digest matches, but says nothing of a disk or an image that came with it. Nothing is known to be damaged. */
export class UnrecordedError extends MsbsnapError {
  readonly code = "unrecorded";
}
