// The token stays in this tab's session storage. A cookie would go to every other server on this machine.
import { Observable } from "./observable.js";
import { TabMemory } from "./tab-memory.js";

const memory = new TabMemory<string>("token");

export const token = new Observable(memory.get(""));

export function setToken(value: string): void {
  memory.set("", value);
  token.set(value);
}

export function dropToken(): void {
  memory.delete("");
  token.set(undefined);
}

/** A tab with no token gets it from another tab of the dashboard. */
export function shareTokenBetweenTabs(): void {
  const tabs = new BroadcastChannel("token");
  tabs.addEventListener("message", ({ data }: MessageEvent<string | null>) => {
    if (data === null && token.value) tabs.postMessage(token.value);
    else if (data && !token.value) setToken(data);
  });
  if (!token.value) tabs.postMessage(null);
}
