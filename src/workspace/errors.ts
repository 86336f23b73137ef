import { InvalidArgumentError, MsbsnapError, NotFoundError } from "../errors.js";

export class InvalidWorkspaceError extends InvalidArgumentError {}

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
