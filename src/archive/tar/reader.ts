// Walks a tar stream as GNU tar, bsdtar and pax write it. Only regular files come out, and anything doubtful is refused.
import { Header } from "tar/header";
import { MAX_DISK_BYTES } from "../../artifact/descriptor.js";
import { SnapshotIntegrityError } from "../../errors.js";
import { archiveOverLimit, damagedArchive, refusedMember, truncatedArchive } from "../damage.js";
import { foreignTar, refuseForeignFile, refuseForeignType } from "../foreign.js";
import { SparseMap } from "./sparse-map.js";
import {
  denseMember,
  EXTENSION_SLOTS,
  HEADER_SLOTS,
  isMacLitter,
  type Member,
  NUMBER_BYTES,
  paddingAfter,
  readNumber,
  REAL_SIZE_AT,
  TAR_BLOCK,
} from "./format.js";

export const MAX_MEMBERS = 20_000;
/** For all that describes members or pads the end, and for skipped macOS files. */
const MAX_METADATA_BYTES = 32 << 20;

const TYPE_AT = 156;
const STAR_MAGIC_AT = 508;
const IRREGULAR: Readonly<Record<string, string>> = {
  1: "a hard link, which tar's --hard-dereference avoids",
  2: "a symbolic link, which tar's --dereference avoids",
  3: "a device",
  4: "a device",
  6: "a FIFO",
};

export interface ByteSource {
  /** Gives how many bytes it filled, which is fewer than all only at the end. */
  read(target: Buffer): Promise<number>;
}

/** What pax headers and GNU long names say of the member after them. */
interface Overrides {
  readonly fields: Map<string, string>;
  /** From pax sparse formats 0.0 and 0.1. */
  readonly map: SparseMap;
}

export class TarReader {
  #entries = 0;
  #metadataBytes = 0;
  #padding = 0;

  constructor(private readonly source: ByteSource) {}

  /** Null at a sound end. The stored bytes of the member before must all have been read. */
  async next(): Promise<Member | null> {
    for (let overrides = noOverrides(); ;) {
      if (!isZero(await this.#take(this.#padding))) throw damagedArchive("there is data between two members");
      const block = await (this.#entries === 0 ? this.#takeFirst() : this.#take(TAR_BLOCK));
      if (isZero(block)) return this.#readEnd();
      const header = this.#decode(block);
      const flag = String.fromCharCode(block[TYPE_AT] as number);
      refuseForeignType(flag);
      const stored =
        overrides.fields.has("size") && !"xgLK".includes(header.typeKey)
          ? decimal(overrides.fields.get("size"))
          : (header.size ?? Number.NaN);
      if (!Number.isSafeInteger(stored)) throw damagedArchive("a member has no valid size");
      this.#padding = paddingAfter(stored);

      if ("xgLK".includes(header.typeKey)) {
        const body = await this.#takeMetadata(stored);
        if (header.typeKey === "x") readPaxRecords(body, overrides);
        if (header.typeKey === "L") overrides.fields.set("path", body.toString().replace(/\0+$/, ""));
        continue;
      }
      const path = safePath(
        overrides.fields.get("GNU.sparse.name") ?? overrides.fields.get("path") ?? header.path ?? "",
      );
      if (header.typeKey === "5") {
        this.#padding = 0;
      } else if (!"07S".includes(header.typeKey) || header.type === "Unsupported") {
        throw refusedMember(path, `is not a regular file, but ${IRREGULAR[flag] ?? "of an unknown type"}`);
      } else if (isMacLitter(path)) {
        await this.#takeMetadata(stored);
      } else {
        return header.typeKey === "S"
          ? this.#readGnuSparse(path, stored, block)
          : this.#readPax(path, stored, overrides);
      }
      overrides = noOverrides();
    }
  }

  async read(target: Buffer): Promise<void> {
    if ((await this.source.read(target)) < target.length) throw truncatedArchive();
  }

  async #takeFirst(): Promise<Buffer> {
    const block = Buffer.alloc(TAR_BLOCK);
    if ((await this.source.read(block)) === TAR_BLOCK) return block;
    refuseForeignFile(block);
    throw truncatedArchive();
  }

  #decode(block: Buffer): Header {
    if (++this.#entries > MAX_MEMBERS) throw archiveOverLimit(`it has more than ${MAX_MEMBERS} members`);
    try {
      const header = new Header(block);
      if (header.cksumValid) return header;
    } catch {
      // An impossible number, which is damage like any other.
    }
    if (this.#entries > 1) throw damagedArchive("a member's header has a wrong checksum");
    refuseForeignFile(block);
    throw notAnArchive();
  }

  async #readGnuSparse(path: string, stored: number, header: Buffer): Promise<Member> {
    if (header.toString("latin1", STAR_MAGIC_AT) === "tar\0") throw foreignTar("star's sparse files");
    const map = new SparseMap();
    for (let block = header; ; block = await this.#take(TAR_BLOCK)) {
      const { at, count } = block === header ? HEADER_SLOTS : EXTENSION_SLOTS;
      const end = at + count * 2 * NUMBER_BYTES;
      let slot = at;
      for (; slot < end && block[slot] !== 0; slot += 2 * NUMBER_BYTES) {
        map.push(readNumber(block, slot));
        map.push(readNumber(block, slot + NUMBER_BYTES));
      }
      if (block[end] === 0) return withinLimit(map.toMember(path, readNumber(header, REAL_SIZE_AT), stored));
      if (slot < end) throw damagedArchive("a sparse map has a gap");
    }
  }

  async #readPax(path: string, stored: number, { fields, map }: Overrides): Promise<Member> {
    if (fields.has("SUN.holesdata")) throw foreignTar("Solaris sparse files");
    if (decimal(fields.get("GNU.sparse.major")) > 1) throw foreignTar("a newer format of sparse files");
    const size = fields.get("GNU.sparse.realsize") ?? fields.get("GNU.sparse.size");
    if (size === undefined) return withinLimit(denseMember(path, stored));
    const mapBytes = fields.get("GNU.sparse.major") === "1" ? await this.#readMapInBody(map, stored) : 0;
    return withinLimit(map.toMember(path, decimal(size), stored - mapBytes));
  }

  /** Format 1.0 starts the body with a count and then the runs, one number to a line. Gives the bytes that this took. */
  async #readMapInBody(map: SparseMap, stored: number): Promise<number> {
    let [taken, unfinished] = [0, ""];
    for (let wanted: number | undefined; wanted !== 0;) {
      if ((taken += TAR_BLOCK) > stored || unfinished.length > 20) throw damagedArchive("a sparse map is not valid");
      const lines = (unfinished + (await this.#take(TAR_BLOCK)).toString("latin1")).split("\n");
      unfinished = lines.pop() as string;
      for (const line of lines) {
        if (wanted === 0) break;
        if (wanted === undefined) {
          wanted = 2 * SparseMap.checkCount(decimal(line));
        } else {
          map.push(decimal(line));
          wanted--;
        }
      }
    }
    return taken;
  }

  /** Two zero blocks, then nothing but more of them. */
  async #readEnd(): Promise<null> {
    const rest = Buffer.alloc(20 * TAR_BLOCK);
    let total = 0;
    for (let count = rest.length; count === rest.length; total += count) {
      count = await this.source.read(rest);
      if (!isZero(rest)) throw this.#entries > 0 ? damagedArchive("there is data after its end") : notAnArchive();
      this.#spend(count);
    }
    if (total === 0 || total % TAR_BLOCK !== 0) throw truncatedArchive("its end marker is incomplete");
    return null;
  }

  #takeMetadata(count: number): Promise<Buffer> {
    this.#spend(count);
    return this.#take(count);
  }

  #spend(count: number): void {
    if ((this.#metadataBytes += count) > MAX_METADATA_BYTES)
      throw archiveOverLimit("it has more than 32 MiB of tar metadata");
  }

  async #take(count: number): Promise<Buffer> {
    const bytes = Buffer.alloc(count);
    await this.read(bytes);
    return bytes;
  }
}

const USED_PAX_KEY = /^(path|size|SUN\.holesdata|GNU\.sparse\.(name|size|realsize|major))$/;

/** Each record is `LENGTH KEY=VALUE\n`. Keys repeat in sparse format 0.0, so their order matters. */
function readPaxRecords(body: Buffer, { fields, map }: Overrides): void {
  for (let at = 0; at < body.length;) {
    const [space, equals] = [body.indexOf(" ", at), body.indexOf("=", at)];
    const end = at + decimal(body.toString("latin1", at, Math.min(space, at + 20)));
    if (space < 0 || equals < space || !(equals < end) || body[end - 1] !== 0x0a)
      throw damagedArchive("a pax header is not valid");
    const [key, value] = [body.toString("utf8", space + 1, equals), body.toString("utf8", equals + 1, end - 1)];
    if (key === "GNU.dumpdir") refuseForeignType("D");
    if (key === "GNU.sparse.offset" || key === "GNU.sparse.numbytes") map.push(decimal(value));
    if (key === "GNU.sparse.map") for (const [number] of value.matchAll(/[^,]+/g)) map.push(decimal(number));
    if (USED_PAX_KEY.test(key)) fields.set(key, value);
    at = end;
  }
}

function notAnArchive(): SnapshotIntegrityError {
  return new SnapshotIntegrityError(
    "This is not a snapshot archive, or its start is damaged",
    "Name a tar file: plain, zstd or gzip.",
  );
}

function noOverrides(): Overrides {
  return { fields: new Map(), map: new SparseMap() };
}

function safePath(path: string): string {
  if (path.length > 4096) throw archiveOverLimit("a member's path is longer than 4096 characters");
  const parts = path.split("/").filter((part) => part !== "" && part !== ".");
  if (path.startsWith("/") || parts.includes("..")) throw refusedMember(path, "points outside the archive");
  return parts.join("/");
}

function withinLimit(member: Member): Member {
  if (member.size > MAX_DISK_BYTES) throw archiveOverLimit("a member is larger than 64 TiB");
  return member;
}

function decimal(text: string | undefined): number {
  return text !== undefined && /^\d{1,19}$/.test(text) ? Number(text) : Number.NaN;
}

function isZero(bytes: Buffer): boolean {
  return bytes.every((byte) => byte === 0);
}
