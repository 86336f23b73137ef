import { S3Client } from "@aws-sdk/client-s3";
import { CONNECT_MS, SILENCE_MS } from "../timeouts.js";

/** Credentials, the endpoint and the default region come from AWS's own settings. */
export function newClient(region?: string): S3Client {
  const hasEndpoint = async (): Promise<boolean> => Boolean(await client.config.serviceConfiguredEndpoint?.());
  const client: S3Client = new S3Client({
    region,
    // Other servers than Amazon's seldom have a host name for each bucket.
    // The SDK takes a function here, though only one of its two types for the option says so.
    forcePathStyle: hasEndpoint as unknown as boolean,
    // Google's server refuses the SDK's checksum headers. Every server checks Content-MD5.
    requestChecksumCalculation: "WHEN_REQUIRED",
    // What is read is checked against hashes of our own.
    responseChecksumValidation: "WHEN_REQUIRED",
    // It would cost each large object a new connection and a round trip.
    expectContinueHeader: false,
    maxAttempts: 1,
    requestHandler: { connectionTimeout: CONNECT_MS, socketTimeout: SILENCE_MS },
  });
  return client;
}
