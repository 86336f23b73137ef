// The members that an archive's snapshots become, in the order in which msb writes them.
import { descriptorFolder, kindOf, type MemberKind, ownerOf, payloadPath } from "../../../archive/layout.js";
import { smallFilesOf } from "../../../artifact/formats/formats.js";
import type { Extent } from "../../../disk/extents.js";
import type { OutgoingFile, OutgoingSnapshot } from "../../../store/outgoing.js";
import type { ArchivePlan } from "./gather.js";

interface Listed {
  readonly path: string;
  readonly kind: MemberKind;
  readonly owner: string | null;
}

export type SmallMember = Listed & { readonly content: Buffer };

export interface FileMember extends Listed {
  readonly file: OutgoingFile;
  /** It is only listed, and the receiver must have it. */
  readonly isOmitted: boolean;
  /** In a delta: the only runs to store. The whole file has passed its check. */
  readonly map?: readonly Extent[];
}

export type ArchiveMember = SmallMember | FileMember;

/** The descriptor's canonical bytes, however the file on disk is formatted, and what goes beside it. */
function smallMembersOf({ descriptor }: OutgoingSnapshot): SmallMember[] {
  return [...smallFilesOf(descriptor)].map(([name, text]) => {
    const path = `${descriptorFolder(descriptor)}/${name}`;
    return { path, kind: kindOf(path) as MemberKind, owner: ownerOf(descriptor), content: Buffer.from(text) };
  });
}

/** A layer that several snapshots share is there once. */
export function membersOf({ snapshots, omittedLayers = 0, deltaMembers }: ArchivePlan): readonly ArchiveMember[] {
  if (deltaMembers) return deltaMembers;
  const members = new Map<string, ArchiveMember>();
  for (const snapshot of snapshots) {
    const { descriptor, files } = snapshot;
    for (const member of smallMembersOf(snapshot)) members.set(member.path, member);
    for (const [index, file] of files.entries()) {
      const path = payloadPath(descriptor, file);
      const listed = { path, kind: kindOf(path) as MemberKind, owner: ownerOf(descriptor) };
      if (!members.has(path)) members.set(path, { ...listed, file, isOmitted: index < omittedLayers });
    }
  }
  return [...members.values()];
}
