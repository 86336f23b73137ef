import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import type { Context } from "hono";
import { readFile, type SnapshotRef } from "../sdk/index.js";
import { RequestError } from "./errors.js";
import { type Env, streamed } from "./http.js";

const TICKET_LIFE_MS = 60_000;

/** A browser's download cannot send a header, and the token must not go into a URL. A ticket opens one file, once. */
export class Downloads {
  readonly #tickets = new Map<string, { snapshot: SnapshotRef; path: string }>();

  /** Gives the URL. */
  offer(snapshot: SnapshotRef, path: string): string {
    const ticket = randomUUID();
    this.#tickets.set(ticket, { snapshot, path });
    setTimeout(() => this.#tickets.delete(ticket), TICKET_LIFE_MS).unref();
    return `/downloads/${ticket}`;
  }

  redeem(c: Context<Env>, ticket: string): Promise<Response> {
    const offer = this.#tickets.get(ticket);
    if (!offer) throw new RequestError(404, "not_found", "This link is used or too old", "Start the download again.");
    this.#tickets.delete(ticket);
    return sendFile(c, offer.snapshot, offer.path);
  }
}

/** A guest wrote these bytes, so a browser is never to show or run them. */
export async function sendFile(c: Context<Env>, snapshot: SnapshotRef, path: string): Promise<Response> {
  const file = await readFile(snapshot, path, { signal: c.var.signal });
  // The client may leave before anything reads the stream. A reader still gets the error.
  file.on("error", () => {});
  const name = encodeURIComponent(posix.basename(path)).replace(/['()*]/g, (c) => `%${c.charCodeAt(0).toString(16)}`);
  c.header("Content-Disposition", `attachment; filename*=UTF-8''${name}`);
  return streamed(c, file, "application/octet-stream");
}
