// What became of each recipe's last build, and its log. It is only for show, so trouble with it never fails a build.
import { randomUUID } from "node:crypto";
import { appendFile, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import * as v from "valibot";
import { explained, MsbsnapError } from "../errors.js";
import { ensureFile } from "../os/durable.js";
import { visibleIn } from "../os/folder.js";
import { type Lock, tryLock } from "../os/lock.js";
import { cachedImage } from "./build/image.js";
import { readState, writeState } from "./cache/state-file.js";
import { StateError } from "./errors.js";
import { attemptsFolder } from "./paths.js";
import { type Request, stagesOf } from "./request.js";
import { hashOf, type Stage } from "./spec/stage.js";
import type { BuildProblem } from "./types.js";

const KEPT_RECIPES = 10;

const AttemptSchema = v.object({
  id: v.pipe(v.string(), v.uuid()),
  recipe: v.pipe(v.string(), v.hexadecimal()),
  /** The digest of the image, once it is in the cache. */
  image: v.nullable(v.string()),
  state: v.picklist(["running", "succeeded", "failed", "cancelled", "interrupted"]),
  startedAt: v.string(),
  finishedAt: v.nullable(v.string()),
  error: v.nullable(v.object({ code: v.string(), message: v.string(), problem: v.string(), hint: v.string() })),
});
export type Attempt = v.InferOutput<typeof AttemptSchema>;

/** A recipe names its image by reference, since a build may begin by pulling it. A Workspace has one folder for all profiles. */
export function recipeOf(request: Request): { folder: string; recipe: string; image: string | null } {
  const stage = stagesOf(request, { digest: request.plan.image, platform: "" }).at(-1) as Stage;
  const folder = attemptsFolder(request.home, request.workspace?.id ?? hashOf(stage.owner));
  return { folder, recipe: stage.hash, image: cachedImage(request)?.digest ?? null };
}

export const logOf = (folder: string, { id }: Attempt): string => join(folder, `${id}.log`);
const fileOf = (folder: string, recipe: string): string => join(folder, `${recipe}.json`);
const lockOf = (folder: string, recipe: string): string => join(folder, `${recipe}.lock`);

/** Newest first. A running build holds its recipe's lock, so one whose lock is free has died. */
export async function readAttempts(folder: string): Promise<Attempt[]> {
  const read = (file: string): Promise<Attempt | null> =>
    readState(file, AttemptSchema).catch((error: unknown) =>
      error instanceof StateError ? null : Promise.reject(error),
    );
  const attempts: Attempt[] = [];
  for (const file of visibleIn(folder).filter((path) => path.endsWith(".json"))) {
    let attempt = await read(file);
    const lock = attempt?.state === "running" && tryLock(lockOf(folder, attempt.recipe), { mode: "shared" });
    if (lock) {
      attempt = await read(file).finally(lock.release);
      if (attempt?.state === "running") attempt.state = "interrupted";
    }
    if (attempt) attempts.push(attempt);
  }
  return attempts.toSorted((a, b) => b.startedAt.localeCompare(a.startedAt));
}

export function problemOf(thrown: unknown): BuildProblem {
  const error = explained(thrown);
  const message = error instanceof Error ? error.message : String(error);
  const { code, problem, hint } =
    error instanceof MsbsnapError ? error : { code: "internal", problem: message, hint: "" };
  return { code, message, problem, hint };
}

/** Records one call of `ensure`. While another call is recording the same recipe, that record stands for both. */
export class Recorder {
  #open: { readonly folder: string; readonly lock: Lock; attempt: Attempt } | undefined;
  #joined = false;
  #unwritten = "";
  #writing: Promise<unknown> = Promise.resolve();

  constructor(private readonly request: Request) {}

  /** Appends to the log. With no text, it only says that the build is under way. */
  note(text: string): void {
    const queued = this.#unwritten !== "";
    this.#unwritten += text;
    if (queued) return;
    this.#enqueue(async () => {
      const lines = this.#unwritten;
      this.#unwritten = "";
      const open = this.#open ?? (await this.#begin());
      if (!open) return;
      await appendFile(logOf(open.folder, open.attempt), lines);
    });
  }

  /** The image may have been pulled since the build began. */
  noteImage(image: string): void {
    this.#enqueue(() => this.#update({ image }));
  }

  finish(state: Attempt["state"], error: BuildProblem | null): Promise<unknown> {
    return this.#enqueue(async () => {
      const open = this.#open ?? (this.#joined ? undefined : await this.#begin());
      if (!open) return;
      await this.#update({ state, error, finishedAt: new Date().toISOString() });
      await forgetOld(open.folder);
    }).finally(() => this.#open?.lock.release());
  }

  #enqueue(work: () => Promise<void>): Promise<unknown> {
    return (this.#writing = this.#writing.then(work).catch(() => {}));
  }

  async #begin(): Promise<{ folder: string; attempt: Attempt } | undefined> {
    const { folder, recipe, image } = recipeOf(this.request);
    const lock = tryLock(lockOf(folder, recipe));
    this.#joined = !lock;
    if (!lock) return undefined;
    const startedAt = new Date().toISOString();
    const attempt: Attempt = {
      id: randomUUID(),
      recipe,
      image,
      state: "running",
      startedAt,
      finishedAt: null,
      error: null,
    };
    this.#open = { folder, lock, attempt };
    // The record comes first, or its log could be taken for a leftover.
    await this.#update({});
    ensureFile(logOf(folder, attempt));
    return this.#open;
  }

  async #update(change: Partial<Attempt>): Promise<void> {
    if (!this.#open) return;
    this.#open.attempt = { ...this.#open.attempt, ...change };
    await writeState(fileOf(this.#open.folder, this.#open.attempt.recipe), this.#open.attempt);
  }
}

async function forgetOld(folder: string): Promise<void> {
  const logs = visibleIn(folder).filter((path) => path.endsWith(".log"));
  const kept = new Set<string>();
  for (const [index, { id, recipe, state }] of (await readAttempts(folder)).entries()) {
    if (index < KEPT_RECIPES || state === "running") kept.add(id);
    else await rm(fileOf(folder, recipe), { force: true });
  }
  for (const log of logs) if (!kept.has(basename(log, ".log"))) await rm(log, { force: true });
}
