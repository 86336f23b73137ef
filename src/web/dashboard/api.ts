import { type ErrorJson, type EventJson, EVENTS_TYPE, type ProgressJson, TOKEN_FORM } from "../contract.js";
import { dropToken, token } from "./token.js";

export class ApiError extends Error {
  readonly code: string;

  constructor({ code, message }: Pick<ErrorJson, "code" | "message">) {
    super(message);
    this.code = code;
  }
}

export interface Call {
  readonly method?: "POST" | "PUT" | "DELETE";
  readonly body?: object;
  readonly signal?: AbortSignal;
}

function lostConnection(): never {
  throw new ApiError({
    code: "unreachable",
    message: "The connection to the server was lost. Check that msbsnap serve is still running.",
  });
}

/** Waits for a token that the server takes, so that a restart of the server costs no unsaved edit. */
async function send(path: string, call: Call, accept = "*/*"): Promise<Response> {
  while (!token.value) await token.changed();
  const [sent, { method, body, signal }] = [token.value, call];
  // `fetch` would throw on some characters, where the server says that the token is wrong.
  const headers = { Authorization: `Bearer ${TOKEN_FORM.exec(sent)?.[0] ?? ""}`, Accept: accept };
  const response = await fetch(`/api${path}`, { method, signal, headers, body: JSON.stringify(body) }).catch(
    lostConnection,
  );
  if (response.ok) return response;
  if (response.status === 401) {
    dropToken(sent);
    return send(path, call, accept);
  }
  const fallback = { error: { code: "internal", message: `The server answered with status ${response.status}.` } };
  throw new ApiError((await response.json().catch(() => fallback)).error);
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
