import { MsbsnapError } from "../errors.js";

/** An S3 server or Redis could not be reached, or refused. It says nothing of what the server holds. */
export class RemoteError extends MsbsnapError {
  readonly code = "remote";
}
