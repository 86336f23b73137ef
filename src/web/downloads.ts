import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import type { Readable } from "node:stream";
import type { Context } from "hono";
import { readFile, readFolder, type SnapshotRef } from "../sdk/index.js";
import { RequestError } from "./errors.js";
import { type Env, streamed } from "./http.js";

const TICKET_LIFE_MS = 60_000;

interface Download {
  readonly snapshot: SnapshotRef;
  readonly path: string;
  readonly folder: boolean;
}

/** A browser's download cannot send a header, and the token must not go into a URL. A ticket opens one path, once. */
export class Downloads {
  readonly #tickets = new Map<string, Download>();

  /** Gives the URL. */
  async offer(download: Download, signal: AbortSignal): Promise<string> {
    // A browser would not show why a download failed, so find that out now.
    const { snapshot, path, folder } = download;
    (await (folder ? readFolder : readFile)(snapshot, path, { signal })).on("error", () => {}).destroy();
    const ticket = randomUUID();
    this.#tickets.set(ticket, download);
    setTimeout(() => this.#tickets.delete(ticket), TICKET_LIFE_MS).unref();
    return `/downloads/${ticket}`;
  }

  redeem(c: Context<Env>, ticket: string): Promise<Response> {
    const offer = this.#tickets.get(ticket);
    if (!offer) throw new RequestError(404, "not_found", "This link is used or too old", "Start the download again.");
    this.#tickets.delete(ticket);
    return (offer.folder ? sendFolder : sendFile)(c, offer.snapshot, offer.path);
  }
}

export async function sendFile(c: Context<Env>, snapshot: SnapshotRef, path: string): Promise<Response> {
  const file = await readFile(snapshot, path, { signal: c.var.signal });
  c.header("Content-Length", String(file.sizeBytes));
  return attachment(c, posix.basename(path), file);
}

export async function sendFolder(c: Context<Env>, snapshot: SnapshotRef, path: string): Promise<Response> {
  const archive = await readFolder(snapshot, path, { signal: c.var.signal });
  return attachment(c, `${posix.basename(path) || "root"}.tar`, archive);
}

/** A guest wrote these bytes, so a browser is never to show or run them. */
function attachment(c: Context<Env>, name: string, content: Readable): Response {
  // The client may leave before anything reads the stream. A reader still gets the error.
  content.on("error", () => {});
  const encoded = encodeURIComponent(name).replace(/['()*]/g, (c) => `%${c.charCodeAt(0).toString(16)}`);
  c.header("Content-Disposition", `attachment; filename*=UTF-8''${encoded}`);
  return streamed(c, oneChunkBehind(content), "application/octet-stream");
}

/** A disk is checked for changes after its last byte is read. If that fails, the client must not have them all. */
async function* oneChunkBehind(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let held: Uint8Array | undefined;
  for await (const chunk of chunks) {
    if (held) yield held;
    held = chunk;
  }
  if (held) yield held;
}
