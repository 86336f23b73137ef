import * as errors from "../errors.js";

/** A class whose instances live on a thread of the pool. `signal` aborts when its owner no longer wants answers. */
export interface ActorClass<Setup = never, Instance = object> {
  /** Names the class across threads. */
  readonly role: string;
  /** How many ordinary actors it counts as, when a thread is chosen for another. */
  readonly weight?: number;
  /** For each method that takes long, how many ordinary calls it counts as. */
  readonly costs?: Readonly<Record<string, number>>;
  new (setup: Setup, signal: AbortSignal): Instance;
}

export type Request =
  | { readonly kind: "start"; readonly actor: number; readonly role: string; readonly setup: unknown }
  | {
      readonly kind: "call";
      readonly actor: number;
      readonly call: number;
      readonly method: string;
      readonly args: unknown[];
    }
  | { readonly kind: "abort" | "stop"; readonly actor: number };

export type Reply =
  | { readonly call: number; readonly value: unknown }
  | { readonly call: number; readonly error: PackedError };

interface PackedError {
  readonly name: string;
  readonly message: string;
  readonly stack?: string;
  readonly hint?: string;
}

type Methods = Record<string, (...args: unknown[]) => unknown>;

/** Made once, since the default reason takes longer to make than a small call takes. */
const UNWANTED = new Error("the actor was stopped");

/** Runs the actors of one thread. Calls start in the order of their arrival. */
export function actorHost(
  classOf: (role: string) => ActorClass,
  reply: (reply: Reply) => void,
): (request: Request) => void {
  const actors = new Map<number, { instance: () => Methods; controller: AbortController }>();

  const answer = async ({ actor, call, method, args }: Extract<Request, { kind: "call" }>): Promise<void> => {
    try {
      const hosted = actors.get(actor);
      hosted?.controller.signal.throwIfAborted();
      reply({ call, value: await hosted?.instance()[method]?.(...args) });
    } catch (error) {
      reply({ call, error: packError(error as Error) });
    }
  };

  return (request) => {
    if (request.kind === "call") {
      void answer(request);
    } else if (request.kind === "start") {
      const controller = new AbortController();
      let made: object | undefined;
      // Made inside the first call, so that a failing constructor has a caller to tell.
      const instance = (): Methods =>
        (made ??= new (classOf(request.role))(request.setup as never, controller.signal)) as Methods;
      actors.set(request.actor, { instance, controller });
    } else {
      actors.get(request.actor)?.controller.abort(UNWANTED);
      if (request.kind === "stop") actors.delete(request.actor);
    }
  };
}

/** Crossing threads costs an error its class. A bundler may rename classes, but not what a module exports. */
function packError(error: Error): PackedError {
  const [name = error.name] = Object.entries(errors).find(([, Class]) => Class === error.constructor) ?? [];
  return { ...error, name, message: error.message, stack: error.stack };
}

export function unpackError(packed: PackedError): Error {
  const Class = (errors as Record<string, unknown>)[packed.name] as typeof errors.StorageError | undefined;
  return Object.assign(Class ? new Class("", "") : new Error(), packed);
}
