// SQLite's write-ahead log, as https://www.sqlite.org/fileformat2.html#the_write_ahead_log describes it.
const HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;
const MAGIC = 0x377f0682;
const JOURNAL_MODE_AT = 18;

/** The database as of the log's last whole commit, in a form that SQLite opens from memory. */
export function applyLog(pages: Buffer, log: Buffer): Buffer {
  const { frames, pageSize, pageCount } = committedFrames(log);
  const image = frames.length > 0 ? Buffer.concat([pages], pageCount * pageSize) : pages;
  for (const frame of frames) {
    const page = log.readUInt32BE(frame);
    const start = frame + FRAME_HEADER_BYTES;
    if (page >= 1 && page <= pageCount) log.copy(image, (page - 1) * pageSize, start, start + pageSize);
  }
  // A database in memory cannot be in WAL mode.
  return image.length > JOURNAL_MODE_AT + 2 ? image.fill(1, JOURNAL_MODE_AT, JOURNAL_MODE_AT + 2) : image;
}

function committedFrames(log: Buffer): { frames: number[]; pageSize: number; pageCount: number } {
  const frames: number[] = [];
  if (log.length < HEADER_BYTES || (log.readUInt32BE() & ~1) !== MAGIC) return { frames, pageSize: 0, pageCount: 0 };
  const view = new DataView(log.buffer, log.byteOffset, log.length);
  const littleEndian = log.readUInt32BE() === MAGIC;
  const pageSize = log.readUInt32BE(8);
  const sums = new Int32Array(2);
  const matches = (at: number): boolean => sums[0] === log.readInt32BE(at) && sums[1] === log.readInt32BE(at + 4);

  let [committed, pageCount] = [0, 0];
  addChecksum(sums, view, 0, 24, littleEndian);
  const end = matches(24) ? log.length : 0;
  for (let at = HEADER_BYTES; at + FRAME_HEADER_BYTES + pageSize <= end; at += FRAME_HEADER_BYTES + pageSize) {
    // A frame with another salt is left from an earlier use of the file.
    if (log.compare(log, 16, 24, at + 8, at + 16) !== 0) break;
    addChecksum(sums, view, at, 8, littleEndian);
    addChecksum(sums, view, at + FRAME_HEADER_BYTES, pageSize, littleEndian);
    if (!matches(at + 16)) break;
    frames.push(at);
    if (log.readUInt32BE(at + 4) > 0) [committed, pageCount] = [frames.length, log.readUInt32BE(at + 4)];
  }
  return { frames: frames.slice(0, committed), pageSize, pageCount };
}

function addChecksum(sums: Int32Array, view: DataView, start: number, length: number, littleEndian: boolean): void {
  let a = sums[0] as number;
  let b = sums[1] as number;
  for (let at = start; at < start + length; at += 8) {
    a = (a + view.getInt32(at, littleEndian) + b) | 0;
    b = (b + view.getInt32(at + 4, littleEndian) + a) | 0;
  }
  sums[0] = a;
  sums[1] = b;
}
