// What a reference means. Every operation asks here, so it means the same in all of them.
import { join } from "node:path";
import type { Descriptor } from "../artifact/descriptor.js";
import { readArtifact, type SoundSnapshot, type StoredSnapshot } from "../artifact/directory.js";
import { groupHead } from "../artifact/group.js";
import { digestPrefixOf, isPath } from "../artifact/names.js";
import { InvalidArgumentError, SnapshotNotFoundError } from "../errors.js";
import type { Catalog } from "../index/catalog.js";
import { Lookup } from "../index/lookup.js";
import { absolutePath, type Home } from "../msb/home.js";
import { didYouMean } from "../nearest.js";
import { statOf } from "../os/stamp.js";
import { memberOf } from "./groups.js";

/** What the user typed, or a snapshot that was seen before, which stands for that very one and no later one of its name. */
export type Target = string | StoredSnapshot | { readonly reference: string; readonly digest: string };

/** Finds a snapshot, damaged or not, and writes nothing. Copies of one snapshot are ambiguous only if `oneCopy` is asked for. */
export async function resolve(
  home: Home,
  target: Target,
  { oneCopy = false, lookup = new Lookup(home) } = {},
): Promise<StoredSnapshot<Descriptor | null>> {
  if (typeof target !== "string") {
    const [path, digest] =
      "path" in target ? [target.path, target.descriptor?.digest ?? ""] : [target.reference, target.digest];
    const artifact = readArtifact(path);
    if (artifact && (artifact.descriptor?.digest ?? "") === digest) return artifact;
    // It is there, and nothing shows that it is another.
    if (artifact?.fault && !artifact.descriptor) throw artifact.fault;
    throw new SnapshotNotFoundError(
      `The snapshot that was at ${path} has been removed or replaced`,
      "Look it up again.",
    );
  }
  if (target.includes("\0")) throw notFound(home, target);
  if (!target.startsWith("sha256:")) {
    const path = isPath(target) ? absolutePath(target) : join(home.snapshots, target);
    const direct = readArtifact(path) ?? readArtifact(groupHead(path) ?? path);
    if (direct) return direct;
    if (isPath(target)) throw notFound(home, target);
    const [, group, member] = /^([^:]+):(.+)$/.exec(target) ?? [];
    const found = group && member ? memberOf(join(home.snapshots, group), member) : null;
    if (found) return resolve(home, found);
  }

  const wanted = { name: target, identities: [target, digestPrefixOf(target)] };
  const known = await lookup.find(wanted, (catalog) => lookUp(catalog, target).length > 0);
  const matches = lookUp(known, target);
  if (new Set(matches.map((match) => (oneCopy ? match.path : (match.descriptor?.digest ?? match.path)))).size > 1) {
    const paths = matches.slice(0, 5).map((match) => match.path);
    throw new InvalidArgumentError(
      `${target} is ambiguous: it matches ${paths.join(", ")}`,
      "Give the path of the one you mean.",
    );
  }
  const chosen = matches.find((match) => !match.fault) ?? matches[0];
  // A name is its folder's, but a digest may be that of a descriptor which cannot be read.
  if (!chosen) throw (digestPrefixOf(target) && known.unreadable?.fault) || notFound(home, target, known);
  return resolve(home, chosen);
}

export async function resolveSound(home: Home, target: Target): Promise<SoundSnapshot> {
  const artifact = await resolve(home, target);
  if (artifact.fault) throw artifact.fault;
  return artifact as SoundSnapshot;
}

function lookUp(catalog: Catalog, reference: string): StoredSnapshot[] {
  const named = catalog.withName(reference);
  if (named.length > 0) return named;
  const prefix = digestPrefixOf(reference);
  const byDigest = prefix ? catalog.withDigestPrefix(prefix) : [];
  return byDigest.length > 0 ? byDigest : catalog.withIdentity(reference);
}

function notFound(home: Home, reference: string, catalog?: Catalog): SnapshotNotFoundError {
  const quoted = JSON.stringify(reference);
  const local = reference.includes("\0") ? undefined : statOf(absolutePath(reference));
  if (local?.isFile())
    return new SnapshotNotFoundError(`${quoted} is a file, not a snapshot`, "If it is an archive, load it first.");
  if (isPath(reference)) {
    return new SnapshotNotFoundError(
      local ? `${quoted} has no snapshot.json` : `${quoted} does not exist`,
      "Name a snapshot's folder.",
    );
  }
  const named = reference.includes("\0") ? undefined : statOf(join(home.snapshots, reference));
  if (named) {
    const problem = named.isSymbolicLink() ? "is a link that leads to no snapshot" : "is not a snapshot";
    return new SnapshotNotFoundError(
      `${join(home.snapshots, reference)} ${problem}`,
      "If it is a group with no head, name a member. If it lies on another drive, check that this is mounted.",
    );
  }
  const hint = local ? `For the folder here, write ./${reference}.` : "Run `msbsnap list` to see what is there.";
  const nearest = didYouMean(reference, catalog?.all.flatMap(({ name }) => name ?? []) ?? []);
  return new SnapshotNotFoundError(
    `There is no snapshot ${quoted} in ${home.snapshots}`,
    nearest ? `${nearest} ${hint}` : hint,
  );
}
