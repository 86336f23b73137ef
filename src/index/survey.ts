import { readArtifact, type StoredSnapshot } from "../artifact/directory.js";
import { groupMembers } from "../artifact/group.js";

/** The snapshot at `folder`, or the members of the group there. Null stands for a folder that holds none, or none yet. */
export function snapshotsAt(folder: string, read = withoutText): Array<StoredSnapshot | null> {
  const stored = read(folder);
  if (stored) return [stored];
  const members = groupMembers(folder);
  return members.length > 0 ? members.flatMap((member) => snapshotsAt(member, read)) : [null];
}

export function withoutText(folder: string): StoredSnapshot | null {
  const artifact = readArtifact(folder);
  if (!artifact?.descriptor) return artifact;
  const { text: _text, ...descriptor } = artifact.descriptor;
  return { ...artifact, descriptor };
}
