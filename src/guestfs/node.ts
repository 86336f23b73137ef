import type { DiskReader, Extent } from "../disk/extents.js";
import type { Pace } from "../pacer.js";
import { decodePath } from "./names.js";

export type NodeKind = "file" | "directory" | "symlink" | "character-device" | "block-device" | "fifo" | "socket";

/** Bytes of a guest's file that lie together in an open file of the host. */
export type Span = readonly [offset: number, length: number, fd: number, position: number];

export interface PlacedReader extends DiskReader {
  /** Adds the spans that hold `range`, for a file that has it at `offset`. Absent where reads are changed in memory. */
  place?(range: Extent, offset: number, spans: Span[]): void;
}

export interface Content extends DiskReader {
  /** The parts that are stored. The rest reads as zeros. */
  readonly stored: readonly Extent[];
  /** Lets another thread read it. Null if only `read` can give the bytes. */
  spans(): Span[] | null;
}

export interface DirectoryEntry {
  /** As `decodeName` gives it, which loses no byte. */
  readonly name: string;
  readonly id: number;
}

export interface Child {
  readonly name: string;
  readonly node: FsNode;
}

/** Anything that has a name in a read-only filesystem. */
export interface FsNode {
  /** Hard links share their `volume` and `id`, and nothing else does. */
  readonly volume: { readonly pace: Pace };
  readonly id: number;
  readonly kind: NodeKind;
  readonly permissions: number;
  readonly uid: number;
  readonly gid: number;
  readonly links: number;
  readonly size: number;
  readonly allocated: number;
  readonly modified: Date;
  /** A device's major and minor numbers, as Linux packs them into 32 bits. */
  readonly device: number;
  readonly hasXattrs: boolean;
  xattrs(): Promise<Map<string, Buffer>>;
  /** A file's bytes, or a symlink's target. */
  content(): Promise<Content>;
  /** A directory's names, in no order. They take far less memory than their nodes, so `open` a batch at a time. */
  entries(): Promise<DirectoryEntry[]>;
  /** In the order given. An overlay leaves out the names that turn out to be deleted. */
  open(entries: readonly DirectoryEntry[]): Promise<Child[]>;
  damaged(problem: string): Error;
}

/** By the top four bits of a mode. */
export const KINDS: Readonly<Record<number, NodeKind>> = {
  0x1: "fifo",
  0x2: "character-device",
  0x4: "directory",
  0x6: "block-device",
  0x8: "file",
  0xa: "symlink",
  0xc: "socket",
};

export async function lookUp(directory: FsNode, name: string): Promise<FsNode | undefined> {
  return (await directory.open((await directory.entries()).filter((entry) => entry.name === name)))[0]?.node;
}

/** Only for a node whose size is known to be small. */
export async function readWhole(node: FsNode): Promise<Buffer> {
  const content = await node.content();
  const bytes = Buffer.allocUnsafe(content.size);
  await content.read(bytes, 0);
  return bytes;
}

export async function readLink(node: FsNode): Promise<string> {
  const target = await readWhole(node);
  if (target.includes(0)) throw node.damaged("is a malformed symlink");
  return decodePath(target);
}

export function deviceNumbers({ device }: FsNode): { major: number; minor: number } {
  return { major: (device >>> 8) & 0xfff, minor: (device & 0xff) | ((device >>> 12) & 0xfff00) };
}

/** Remembers something of each node, whichever of its names it is reached by. */
export class NodeMap<Value> {
  readonly #volumes = new Map<object, Map<number, Value>>();

  /** Gives what the node already has. If that is nothing, it gets `value`. */
  claim({ volume, id }: FsNode, value: Value): Value | undefined {
    const values = this.#volumes.get(volume) ?? new Map<number, Value>();
    this.#volumes.set(volume, values);
    const earlier = values.get(id);
    if (earlier === undefined) values.set(id, value);
    return earlier;
  }
}
