// Tries what msbsnap relies on. Code with a native part is imported inside its check, so that a broken one is reported.
import { randomBytes } from "node:crypto";
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PAYLOAD_FILE } from "../../../artifact/file-names.js";
import { tryLock } from "../../../os/lock.js";
import { Staging } from "../../../os/staging.js";
import { addressOf, cloneToPath, exchange, punchHole, reflink, seekData } from "../../../os/system.js";
import { explained } from "../../../errors.js";
import { type Home, scratchHome } from "../../../msb/home.js";
import { operations } from "../operations.js";
import type { DoctorCheck } from "./types.js";

type Finding = Omit<DoctorCheck, "name">;
type Check = () => Finding | Promise<Finding>;

const RUN_BYTES = 256 << 10;
/** The start of the hash of no bytes, from BLAKE3's test vectors. */
const EMPTY_BLAKE3 = "af1349b9f5f9a1a6";
const NO_IMAGE = `doctor@sha256:${"0".repeat(64)}`;

const ok = (detail: string): Finding => ({ status: "ok", detail });
const limited = (detail: string): Finding => ({ status: "limited", detail });

export async function runChecks(home: Home, signal?: AbortSignal): Promise<DoctorCheck[]> {
  const checks: DoctorCheck[] = [];
  const run = async (name: DoctorCheck["name"], check: Check): Promise<void> => {
    try {
      checks.push({ name, ...(await check()) });
    } catch (error) {
      checks.push({ name, status: "failed", detail: firstLineOf(error) });
    }
    signal?.throwIfAborted();
  };
  await run("system calls", checkSystemCalls);
  await run("blake3", checkBlake3);
  await run("zstd", checkZstd);
  await run("sqlite", checkSqlite);
  // Even a staging folder needs them, and one made without would stay.
  if (checks[0]?.status === "failed") return checks;

  const folder = nearestExisting(home.snapshots);
  let staging = undefined as Staging | undefined;
  try {
    await run("writing", async () => {
      staging = await Staging.in(folder, { sweep: false });
      return ok(`in ${folder}`);
    });
    if (!staging) return checks;
    const newPath = staging.newPath.bind(staging);
    await run("locks", () => checkLocks(newPath()));
    await run("holes", () => checkHoles(newPath()));
    await run("clones", () => checkClones(newPath(), newPath()));
    await run("swaps", () => checkSwaps(newPath(), newPath()));
    await run("round trip", () => checkRoundTrip(newPath, signal));
    return checks;
  } finally {
    await staging?.discard();
  }
}

export function firstLineOf(error: unknown): string {
  return (explained(error) as Error).message.split("\n")[0] as string;
}

function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

function insist(holds: boolean, otherwise: string): void {
  if (!holds) throw new Error(otherwise);
}

function withFile<Result>(path: string, flags: string, use: (fd: number) => Result): Result {
  const fd = openSync(path, flags);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

/** Writes data, then as many stored zeros, then data. */
function writeSample(path: string): Buffer {
  const sample = Buffer.concat([randomBytes(RUN_BYTES), Buffer.alloc(RUN_BYTES), randomBytes(RUN_BYTES)]);
  writeFileSync(path, sample);
  return sample;
}

function checkSystemCalls(): Finding {
  insist(addressOf(new Uint8Array(new SharedArrayBuffer(1))) > 0, "koffi gives no address for a buffer");
  return ok("koffi loads");
}

async function checkBlake3(): Promise<Finding> {
  const { blake3 } = await import("../../../pipeline/blake3.js");
  const hash = Buffer.from(blake3(Buffer.alloc(0)), "base64url").toString("hex");
  insist(hash.startsWith(EMPTY_BLAKE3), "it gives a wrong hash");
  return ok("it gives a known hash");
}

async function checkZstd(): Promise<Finding> {
  (await import("../../../archive/libzstd.js")).loadZstd();
  return ok("it loads");
}

async function checkSqlite(): Promise<Finding> {
  const database = (await import("../../../os/sqlite.js")).openDatabase(":memory:");
  try {
    return ok(`version ${database.prepare("SELECT sqlite_version()").pluck().get()}`);
  } finally {
    database.close();
  }
}

function checkLocks(path: string): Finding {
  const locks = [tryLock(path, { folder: true }), tryLock(path, { folder: true })];
  for (const lock of locks) lock?.release();
  insist(locks[0] !== null, "a lock that nobody holds was refused");
  insist(locks[1] === null, "one lock was granted twice, so commands that run at once could undo each other");
  return ok("a second holder is kept out");
}

function checkHoles(path: string): Finding {
  const sample = writeSample(path);
  const cost = "so a snapshot may take its disk's whole size, and be read whole";
  return withFile(path, "r+", (fd) => {
    try {
      punchHole(fd, RUN_BYTES, RUN_BYTES);
    } catch (error) {
      return limited(`none can be punched (${(error as Error).message}), ${cost}`);
    }
    insist(readFileSync(path).equals(sample), "punching a hole changed the bytes around it");
    return seekData(fd, RUN_BYTES) === 2 * RUN_BYTES
      ? ok("they are punched and found")
      : limited(`none is found, ${cost}`);
  });
}

function checkClones(source: string, clone: string): Finding {
  const sample = writeSample(source);
  const cloned = withFile(
    source,
    "r",
    (fd) => cloneToPath(clone, fd) || withFile(clone, "wx", (to) => reflink(to, fd)),
  );
  if (!cloned) return limited("this filesystem has none, so create copies the disk's data");
  insist(readFileSync(clone).equals(sample), "a clone differs from its source");
  return ok("create shares the disk's blocks");
}

function checkSwaps(a: string, b: string): Finding {
  mkdirSync(join(a, "mark"), { recursive: true });
  mkdirSync(b);
  if (!exchange(a, b)) return limited("this filesystem has none, so --force cannot replace a snapshot");
  insist(statSync(join(b, "mark"), { throwIfNoEntry: false }) !== undefined, "a swap changed nothing");
  return ok("two folders change places in one step");
}

async function checkRoundTrip(newPath: () => string, signal?: AbortSignal): Promise<Finding> {
  const [file, archive] = [newPath(), `${newPath()}.tar.zst`];
  const [from, to] = [scratchHome(newPath()), scratchHome(newPath())];
  const sample = writeSample(file);
  const source = { kind: "disk", file, image: NO_IMAGE } as const;
  const request = { name: "trial", source, labels: [], recordIntegrity: true, exact: true, signal };
  const made = await (await operations.create()).create(from, request);
  await (await operations.save()).save(from, made, archive, { signal });
  const loaded = await (await operations.load()).load(to, archive, undefined, { signal });
  await (await operations.verify()).verify(to, loaded, { signal });
  insist(readFileSync(join(loaded.reference, PAYLOAD_FILE)).equals(sample), "the disk came back changed");
  return ok("create, save, load and verify give the same bytes");
}
