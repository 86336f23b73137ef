import { MsbsnapError, SnapshotNotFoundError } from "../errors.js";
import type { FileEntry } from "../guestfs/entry.js";
import type { OperationOptions } from "../progress.js";
import { itemsOf, withGuestOf } from "./guests.js";
import { checkArgument, checkOptions } from "./options.js";
import { type SnapshotRef, withBackend } from "./target.js";

export interface FindOptions extends OperationOptions {
  /** Where to look. By default, in every snapshot of the store that has a disk. */
  readonly snapshots?: readonly SnapshotRef[];
  readonly ignoreCase?: boolean;
  /** Takes the pattern as plain text, to be found anywhere in a name, or in a path if it has a slash. */
  readonly substring?: boolean;
  /** Also looks among the files of each snapshot's image. */
  readonly withImage?: boolean;
  /** Told of a snapshot or an image that cannot be searched, after which the search goes on. Without it, that throws. */
  readonly onError?: (error: MsbsnapError, snapshot: string) => void;
}

export interface FoundFile {
  readonly snapshot: { readonly name: string; readonly digest: string; readonly path: string };
  /** A directory's size is not totalled. */
  readonly entry: FileEntry;
}

/** The paths that the guests wrote and that match a glob. One without a slash is for names, and one with for whole paths. */
export async function* findFiles(pattern: string, options: FindOptions = {}): AsyncGenerator<FoundFile> {
  checkArgument("The pattern", pattern, "text");
  checkOptions(options, {
    snapshots: "list",
    ignoreCase: "flag",
    substring: "flag",
    withImage: "flag",
    onError: "function",
  });
  const { signal, withImage, onError } = options;
  const { findIn, matcherFor } = await import("../guestfs/find.js");
  const { titleOf } = await import("../artifact/directory.js");
  const matcher = matcherFor(pattern, options);

  for (const { reference, title } of await placesOf(options.snapshots)) {
    let snapshot: FoundFile["snapshot"] | undefined;
    let lack: MsbsnapError | null = null;
    const entries = itemsOf<FileEntry>(
      (send) =>
        withGuestOf("find", reference, signal, async (guest, opened) => {
          snapshot = { name: titleOf(opened), digest: opened.descriptor.digest, path: opened.path };
          const view = withImage ? await guest.merged() : guest.own;
          lack = view.lacksImage;
          await send(findIn(guest, view, matcher));
        }),
      signal,
    );
    try {
      for await (const entry of entries) yield { snapshot: snapshot as FoundFile["snapshot"], entry };
      if (lack) throw lack;
    } catch (error) {
      const removedMeanwhile = !options.snapshots && error instanceof SnapshotNotFoundError;
      if (removedMeanwhile) continue;
      if (!onError || !(error instanceof MsbsnapError)) throw error;
      onError(error, title);
    }
  }
}

async function placesOf(named: FindOptions["snapshots"]): Promise<Array<{ reference: SnapshotRef; title: string }>> {
  if (named)
    return named.map((each) => ({ reference: each, title: typeof each === "string" ? each : each?.reference }));
  return withBackend(async (backend) => {
    await backend.home("find");
    return (await backend.list({}))
      .filter(({ stateKind }) => stateKind === "file")
      .map(({ reference, name }) => ({ reference, title: name ?? reference }));
  });
}
