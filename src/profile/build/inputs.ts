import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { chmod } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { SourceChangedError } from "../../errors.js";
import { withRetries } from "../../http.js";
import type { InputFile, Plan } from "../spec/plan.js";
import { type Step, StepProblem } from "./log.js";

/** Copies a declared file, making sure that it is still the one that was hashed. */
export async function stageFile(file: InputFile, target: string, step: Step): Promise<void> {
  if ((await writeHashed(createReadStream(file.source), target, step)) === file.sha256) return;
  throw new SourceChangedError(`${file.source} changed after it was hashed`, "Run it again.");
}

/** Fetched on the host, so that the image needs neither curl nor a network. */
export async function download(
  { url, sha256 }: Plan["downloads"][number],
  target: string,
  maxBytes: number,
  step: Step,
): Promise<void> {
  async function* body(): AsyncGenerator<Uint8Array> {
    let size = 0;
    try {
      const response = await withRetries(() => fetch(url, { signal: step.signal }), step.signal);
      if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
      for await (const chunk of response.body ?? []) {
        if ((size += chunk.length) > maxBytes) throw new Error("it is larger than the sandbox's disk");
        yield chunk;
      }
    } catch (error) {
      const { message, cause } = error as Error;
      throw new StepProblem(`could not fetch the package: ${cause instanceof Error ? cause.message : message}`);
    }
  }
  const found = await writeHashed(body(), target, step);
  if (found !== sha256) throw new StepProblem(`got a file whose sha256 is ${found}, not the declared ${sha256}`);
}

/** Gives the SHA-256 of what it wrote. */
async function writeHashed(source: AsyncIterable<Uint8Array>, target: string, { signal }: Step): Promise<string> {
  const hash = createHash("sha256");
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const chunk of source) {
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(hashed, createWriteStream(target), { signal });
  // apt reads packages as a user of its own.
  await chmod(target, 0o644);
  return hash.digest("hex");
}
