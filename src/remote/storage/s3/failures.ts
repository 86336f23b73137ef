import { MsbsnapError } from "../../../errors.js";
import { RemoteError } from "../../errors.js";
import { isPassingStatus } from "../network.js";

interface SdkError extends NodeJS.ErrnoException {
  readonly $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean };
  readonly $response?: { headers?: Record<string, string> };
}

export function statusOf(error: unknown): number | undefined {
  return (error as SdkError).$metadata?.httpStatusCode;
}

/** The bucket's region, if the refusal may be for having named another. */
export function regionIn(error: unknown): string | undefined {
  const region = (error as SdkError).$response?.headers?.["x-amz-bucket-region"] ?? "";
  const status = statusOf(error);
  return (status === 301 || status === 400) && /^[a-z\d-]+$/.test(region) ? region : undefined;
}

/** 409 means that another write of the key was under way. Asking again tells how that ended. */
export function isPassing(error: unknown): boolean {
  const { name, $metadata } = error as SdkError;
  const status = statusOf(error);
  return isPassingStatus(status) || status === 409 || name === "RequestTimeout" || !!$metadata?.clockSkewCorrected;
}

/** Keeps no `cause` and none of a server's words: a refusal can quote the request's key and session token. */
export function explained(error: unknown, location: string): Error {
  if (error instanceof MsbsnapError) return error;
  const { name, message, code } = error as SdkError;
  const status = statusOf(error);
  const problem = status ? `the server answered ${status} (${name})` : message || code;
  return new RemoteError(`Cannot use ${location}: ${problem}`, hintFor(name, message, status));
}

function hintFor(name: string, message: string, status: number | undefined): string {
  if (name === "CredentialsProviderError") return "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
  if (name === "NoSuchBucket") return "Check the bucket's name, or create it.";
  if (message === "Region is missing") return "Set AWS_REGION. Most other servers than Amazon's take us-east-1.";
  if (status === 403) return "Check your AWS credentials, and that they may list the bucket and use its objects.";
  return "Check the server, the network and AWS_ENDPOINT_URL, then try again.";
}
