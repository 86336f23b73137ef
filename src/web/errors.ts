import type { ContentfulStatusCode } from "hono/utils/http-status";
import {
  InvalidArgumentError,
  InvalidWorkspaceError,
  MsbsnapError,
  NotFoundError,
  SnapshotAlreadyExistsError,
  SnapshotHasChildrenError,
  SnapshotIntegrityError,
  SnapshotPinnedError,
  StaleRevisionError,
  UnsupportedError,
  WorkspaceNameTakenError,
} from "../sdk/index.js";
import type { ErrorJson } from "./contract.js";

const CONFLICTS = [
  WorkspaceNameTakenError,
  StaleRevisionError,
  SnapshotAlreadyExistsError,
  SnapshotHasChildrenError,
  SnapshotPinnedError,
];

/** A refusal that is the server's own, and not the SDK's. */
export class RequestError extends MsbsnapError {
  constructor(
    readonly status: ContentfulStatusCode,
    readonly code: string,
    problem: string,
    hint: string,
  ) {
    super(problem, hint);
  }
}

export class PortUnavailableError extends MsbsnapError {
  readonly code = "port_unavailable";
}

export function statusOf(error: unknown): ContentfulStatusCode {
  if (error instanceof RequestError) return error.status;
  if (error instanceof InvalidArgumentError) return 400;
  if (error instanceof NotFoundError) return 404;
  if (CONFLICTS.some((conflict) => error instanceof conflict)) return 409;
  if (error instanceof SnapshotIntegrityError) return 422;
  return error instanceof UnsupportedError ? 501 : 500;
}

/** Anything unexpected is a bug, and its stack goes to the terminal, unless it only comes of the work being aborted. */
export function reported(error: unknown, signal: AbortSignal): ErrorJson {
  if (error instanceof MsbsnapError) {
    const { code, message, hint } = error;
    if (!(error instanceof InvalidWorkspaceError && error.field)) return { code, message, hint };
    return { code, message, hint, field: { path: error.field, reason: error.reason } };
  }
  if (!signal.aborted) console.error(error);
  return { code: "internal", message: String(error), hint: null };
}
