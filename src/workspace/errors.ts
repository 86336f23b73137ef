import { InvalidArgumentError, MsbsnapError, NotFoundError } from "../errors.js";

export class InvalidWorkspaceError extends InvalidArgumentError {
  constructor(
    /** The part of the recipe that is wrong, as in `name` or `repos.1.ref`. Null when it is the whole. */
    readonly field: string | null,
    /** What is wrong with it, in words that can stand beside that field. */
    readonly reason: string,
    detail: string = field ? `"${field}": ${reason}` : reason,
  ) {
    super(`The Workspace is not valid: ${detail}`, "Correct it and try again.");
  }
}

export class WorkspaceNotFoundError extends NotFoundError {
  readonly code = "workspace_not_found";
}

export class WorkspaceNameTakenError extends MsbsnapError {
  readonly code = "workspace_name_taken";
}

/** The Workspace was edited after the caller read it. */
export class StaleRevisionError extends MsbsnapError {
  readonly code = "stale_revision";
}
