// One pool for the whole process: however many operations run, they share these threads.
import { availableParallelism } from "node:os";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { expectManyListeners } from "../abort.js";
import { BUILT } from "../built.js";
import { StorageError } from "../errors.js";
import { type ActorClass, actorHost, type Reply, type Request, unpackError } from "./actor.js";
import { threading } from "./threading.js";

/** Four hash faster than a device reads. Each takes over 20 MiB with its buffers, and a push has room for no more. */
export const THREADS: number = Math.min(availableParallelism(), 4);
/** Less than this is done before a second thread could start. */
const BYTES_WORTH_A_THREAD = 128 << 20;
const IDLE_MS = 10_000;
/** While the calling thread works it hands nothing out, so the others must have this many calls to go on with. */
const HEAD_START = 2;

const lanes: Lane[] = [];
const classes = new Map<string, ActorClass>();
let serial = 0;

/** One thread of the pool. */
export class Lane {
  readonly #waiting = new Map<number, { resolve: (value: unknown) => void; reject: (error: unknown) => void }>();
  readonly #worker: Worker | undefined;
  readonly send: (request: Request) => void;
  #load = 0;
  #owed = 0;
  #isStarting = false;
  #idleTimer: NodeJS.Timeout | undefined;
  #failure: Error | undefined;

  constructor(onCallingThread: boolean) {
    if (onCallingThread) {
      const host = actorHost(
        (role) => classes.get(role) as ActorClass,
        (reply) => this.#receive(reply),
      );
      // One call for each turn of the event loop, so that signals and the other threads are heard in between.
      let turn: Promise<void> = Promise.resolve();
      this.send = (request) =>
        (turn = turn.then(() => (request.kind === "call" ? setImmediate() : undefined)).then(() => host(request)));
      return;
    }
    const worker = new Worker(`${BUILT}/worker.cjs`, {
      execArgv: [],
      trackUnmanagedFds: false,
      // By default V8 reserves far more address space for code, and ends the whole process if a limit refuses it.
      resourceLimits: { maxYoungGenerationSizeMb: 3, codeRangeSizeMb: 16 },
    });
    this.#isStarting = true;
    worker.on("online", () => (this.#isStarting = false));
    worker.on("message", (reply: Reply) => this.#receive(reply));
    worker.on("error", (cause: Error) => this.#fail(threadLost(cause.message, { cause })));
    worker.on("exit", (status) => this.#fail(threadLost(`it ended with status ${status}`)));
    this.#worker = worker;
    this.send = (request) => worker.postMessage(request);
    this.occupy(0);
  }

  /** The cost of the calls that it has yet to answer, and more for a thread that should be given fewer. */
  get backlog(): number {
    return this.#owed + (this.#isStarting ? 2 * HEAD_START : this.#worker ? 0 : HEAD_START);
  }

  get isStarting(): boolean {
    return this.#isStarting;
  }

  get load(): number {
    return this.#load;
  }

  ask(actor: number, method: string, args: unknown[], cost: number): Promise<unknown> {
    this.#owed += cost;
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const call = ++serial;
      this.send({ kind: "call", actor, call, method, args });
      this.#waiting.set(call, { resolve, reject });
    }).finally(() => (this.#owed -= cost));
  }

  /** An idle thread does not keep the process alive, and after a while gives its memory back. */
  occupy(change: number): void {
    this.#load += change;
    clearTimeout(this.#idleTimer);
    if (!this.#worker) return;
    if (this.#load > 0) return this.#worker.ref();
    this.#worker.unref();
    this.#idleTimer = setTimeout(() => {
      this.#fail(new Error("the thread was retired"));
      void this.#worker?.terminate();
    }, IDLE_MS).unref();
  }

  #receive(reply: Reply): void {
    const waiter = this.#waiting.get(reply.call);
    this.#waiting.delete(reply.call);
    if ("error" in reply) waiter?.reject(unpackError(reply.error));
    else waiter?.resolve(reply.value);
  }

  #fail(error: Error): void {
    if (!this.#failure) lanes.splice(lanes.indexOf(this), 1);
    this.#failure ??= error;
    for (const waiter of this.#waiting.values()) waiter.reject(error);
    this.#waiting.clear();
  }
}

function threadLost(why: string, options?: ErrorOptions): StorageError {
  return new StorageError(
    `A worker thread stopped: ${why}`,
    "Try again. If it recurs, check this process's limits on memory and open files.",
    options,
  );
}

/**
 * Starts the threads that this much work deserves. Gives all that are running, least occupied first. The calling thread
 * has to keep the others busy, so among equals it comes last, unless little work would have to wait for one to start.
 */
export function lanesFor(bytes: number): [Lane, ...Lane[]] {
  // A program that has to start one thread can start two in the same time, and has them for its later calls too.
  const fewest = threading.useCallingThread ? 1 : 2;
  const wanted = Math.min(THREADS, Math.max(fewest, 1 + Math.floor(bytes / BYTES_WORTH_A_THREAD)));
  if (threading.useCallingThread && lanes.length === 0) lanes.push(new Lane(true));
  while (lanes.length < wanted) lanes.splice(threading.useCallingThread ? -1 : lanes.length, 0, new Lane(false));
  const cost = (lane: Lane): number => lane.load + (lane.isStarting && wanted === 1 ? 1 : 0);
  return lanes.toSorted((a, b) => cost(a) - cost(b)) as [Lane, ...Lane[]];
}

/** Always the same thread, for work whose large buffers stay with the thread that did it. */
export function firstLaneFor(bytes: number): Lane {
  lanesFor(bytes);
  return lanes[0] as Lane;
}

/** The actor whose thread has the smallest backlog. */
export function idlestOf<Instance>(actors: ReadonlyArray<Actor<Instance>>): Actor<Instance> {
  return actors.reduce((a, b) => (b.lane.backlog < a.lane.backlog ? b : a));
}

type Method<Instance, Name extends keyof Instance> = Extract<Instance[Name], (...args: never[]) => unknown>;

/** The owner's end of an actor. */
export class Actor<Instance> {
  readonly #id = ++serial;
  readonly #unanswered = new Set<Promise<unknown>>();
  #stopped = false;
  readonly #abort = (): void => this.lane.send({ kind: "abort", actor: this.#id });

  private constructor(
    readonly lane: Lane,
    private readonly weight: number,
    private readonly costs: ActorClass["costs"],
    private readonly signal: AbortSignal | undefined,
  ) {}

  static start<Setup, Instance>(
    lane: Lane,
    Class: ActorClass<Setup, Instance>,
    setup: Setup,
    signal?: AbortSignal,
  ): Actor<Instance> {
    const actor = new Actor<Instance>(lane, Class.weight ?? 1, Class.costs, signal);
    classes.set(Class.role, Class as ActorClass);
    lane.occupy(actor.weight);
    lane.send({ kind: "start", actor: actor.#id, role: Class.role, setup });
    expectManyListeners(signal);
    signal?.addEventListener("abort", actor.#abort);
    return actor;
  }

  async call<Name extends keyof Instance & string>(
    method: Name,
    ...args: Parameters<Method<Instance, Name>>
  ): Promise<Awaited<ReturnType<Method<Instance, Name>>>> {
    this.signal?.throwIfAborted();
    if (this.#stopped) throw new Error(`${method} was called on a stopped actor`);
    const answer = this.lane.ask(this.#id, method, args, this.costs?.[method] ?? 1);
    this.#unanswered.add(answer);
    try {
      return (await answer) as Awaited<ReturnType<Method<Instance, Name>>>;
    } catch (error) {
      this.signal?.throwIfAborted();
      throw error;
    } finally {
      this.#unanswered.delete(answer);
    }
  }

  /** Once this resolves, the actor touches no file and no buffer again. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.signal?.removeEventListener("abort", this.#abort);
    this.lane.send({ kind: "stop", actor: this.#id });
    await Promise.allSettled(this.#unanswered);
    this.lane.occupy(-this.weight);
  }
}
