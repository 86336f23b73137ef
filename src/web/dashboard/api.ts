import { type ErrorJson, type EventJson, EVENTS_TYPE, type ProgressJson, TOKEN_FORM } from "../contract.js";
import { Observable } from "./observable.js";
import { dropToken, setToken, token } from "./token.js";

const REFUSED = "The server refused that token. A link works once, and each start of the server makes new ones.";

export class ApiError extends Error {
  readonly code: string;
  readonly field: ErrorJson["field"];

  constructor({ code, message, field }: Omit<ErrorJson, "hint">) {
    super(message);
    this.code = code;
    this.field = field;
  }
}

export function hasCode(error: unknown, code: string): error is ApiError {
  return error instanceof ApiError && error.code === code;
}

export interface Call {
  readonly method?: "POST" | "PUT" | "DELETE";
  readonly body?: object;
  readonly signal?: AbortSignal;
}

/** Why the last token did not work. */
export const signInProblem = new Observable<Error | undefined>(undefined);

function lostConnection(): never {
  throw new ApiError({
    code: "unreachable",
    message: "The connection to the server was lost. Check that msbsnap serve is still running.",
  });
}

async function sendWith(bearer: string, path: string, call: Call, accept = "*/*"): Promise<Response> {
  // `fetch` would throw on some characters, where the server says that the token is wrong.
  const headers = { Authorization: `Bearer ${TOKEN_FORM.exec(bearer)?.[0] ?? ""}`, Accept: accept };
  const response = await fetch(`/api${path}`, { ...call, headers, body: JSON.stringify(call.body) }).catch(
    lostConnection,
  );
  if (response.ok) return response;
  if (response.status === 401) throw new ApiError({ code: "unauthorized", message: REFUSED });
  const fallback = { error: { code: "internal", message: `The server answered with status ${response.status}.` } };
  throw new ApiError((await response.json().catch(() => fallback)).error);
}

/** Nothing is kept, and no page is shown, until the server has taken the token. */
export async function signIn(offered: string): Promise<void> {
  try {
    setToken((await (await sendWith(offered, "/session", { method: "POST" })).json()).token);
    signInProblem.set(undefined);
  } catch (error) {
    signInProblem.set(error as Error);
  }
}

/** Waits for a token that the server takes, so that a restart of the server costs no unsaved edit. */
async function send(path: string, call: Call, accept?: string): Promise<Response> {
  while (!token.value) await token.changed();
  const sent = token.value;
  return sendWith(sent, path, call, accept).catch((error: unknown) => {
    if (!hasCode(error, "unauthorized")) throw error;
    if (sent === token.value) {
      signInProblem.set(error);
      dropToken();
    }
    return send(path, call, accept);
  });
}

export async function request<Result>(path: string, call: Call = {}): Promise<Result> {
  return (await send(path, call)).json().catch(lostConnection);
}

/** The answer as it arrives. Leaving the loop ends the request. */
export async function* textOf(path: string, call: Call, accept?: string): AsyncGenerator<string> {
  const reader = (await send(path, call, accept)).body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) return;
  try {
    for (;;) {
      const { done, value } = await reader.read().catch(lostConnection);
      if (done) return;
      yield value;
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

export async function requestWithProgress<Result>(
  path: string,
  call: Call,
  onProgress: (progress: ProgressJson) => void,
): Promise<Result> {
  let unfinished = "";
  for await (const text of textOf(path, call, EVENTS_TYPE)) {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const event: EventJson<Result> = JSON.parse(line);
      if ("result" in event) return event.result;
      if ("error" in event) throw new ApiError(event.error);
      onProgress(event.progress);
    }
  }
  lostConnection();
}
