import { MsbsnapError } from "../../errors.js";

export interface CloudErrorOptions extends ErrorOptions {
  readonly status?: number;
  readonly serviceCode?: string;
}

/** The cloud could not be reached, refused a request, failed an operation, or sent a reply that makes no sense. */
export class CloudError extends MsbsnapError {
  readonly code: string = "cloud";
  /** The HTTP status, if a request was refused. */
  readonly status: number | undefined;
  /** The service's own name for the failure. */
  readonly serviceCode: string | undefined;

  constructor(problem: string, hint: string, options: CloudErrorOptions = {}) {
    super(problem, hint, options);
    this.status = options.status;
    this.serviceCode = options.serviceCode;
  }
}

/** The cloud did not accept the API key, or does not allow it this request. */
export class CloudAuthError extends CloudError {
  override readonly code = "cloud_auth";
}
