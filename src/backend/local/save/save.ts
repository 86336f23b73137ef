import { destinationFor } from "../../../archive/output.js";
import { inTurn } from "../../../archive/queue.js";
import { owningStream } from "../../../archive/streams.js";
import type { ArchiveOutput } from "../../../archive/types.js";
import type { WriterOptions, Written } from "../../../archive/writer.js";
import { type Sources, withSources } from "../../../disk/source-file.js";
import { InvalidArgumentError } from "../../../errors.js";
import { absolutePath, type Home } from "../../../msb/home.js";
import type { Target } from "../../../store/resolve.js";
import { type ArchivePlan, gather, type SaveRequest } from "./gather.js";
import { checkLoadable } from "./loadable.js";
import { pack, StoredZeros } from "./pack.js";
import type { SaveOptions, SaveResult } from "./types.js";

export function save(home: Home, target: Target, output: ArchiveOutput, request: SaveRequest): Promise<SaveResult> {
  return writeArchive(output, request, (sources) => gather(home, target, sources, request));
}

/** `prepare` opens what the archive will hold, once the output is known to be usable. */
export function writeArchive(
  output: ArchiveOutput,
  options: Pick<SaveOptions, "plainTar" | "level" | "signal" | "onProgress">,
  prepare: (sources: Sources) => Promise<ArchivePlan>,
): Promise<SaveResult> {
  return owningStream(output, async () => {
    const path = typeof output === "string" ? absolutePath(output) : null;
    const level = levelFor(path, options);
    const { isFile, withSink } = await destinationFor(path ?? output, options.signal);
    return withSources(async (sources) => {
      const plan = await prepare(sources);
      const runsAllowed = checkLoadable(plan);
      const { bytes, notes, head } = plan;
      const compression = (level === null && plan.compression) || { level };
      const write = (trustHoles: boolean): Promise<Written> =>
        withSink((sink) => pack(plan, sink, { ...options, ...compression, bytes, trustHoles, runsAllowed }), bytes);
      // The sparse map comes before the data. What we store has no zero blocks, so its holes are the map and one read is enough.
      // For any other disk, starting again with a scan gives the same bytes, however it happens to be laid out.
      const writeFile = (): Promise<Written> =>
        write(true).catch((error: unknown) => (error instanceof StoredZeros ? write(false) : Promise.reject(error)));
      const written = await (isFile ? inTurn("writing", bytes, options.signal, writeFile) : write(false));
      return { digest: head.descriptor.digest, path, ...written, notes };
    });
  });
}

function levelFor(path: string | null, { plainTar, level }: SaveOptions): WriterOptions["level"] {
  if (path && /\.(t?gz|t?xz|t?bz2|zip)$/i.test(path)) {
    throw new InvalidArgumentError(
      `The name ${path} promises a compression that msb cannot read`,
      "End it in .tar.zst, or in .tar for none.",
    );
  }
  const plain = plainTar || /\.tar$/i.test(path ?? "");
  if (level === undefined) return plain ? "none" : null;
  if (plain)
    throw new InvalidArgumentError("A plain tar has no compression level", "Leave the level out, or write a .tar.zst.");
  if (Number.isInteger(level) && level >= 1 && level <= 19) return level;
  throw new InvalidArgumentError(`${level} is not a zstd level`, "Give 1 to 19.");
}
