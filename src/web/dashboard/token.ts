// The token stays in this tab's session storage. A cookie would go to every other server on this machine.
import { Observable } from "./observable.js";

const KEY = "token";

export const token = new Observable(sessionStorage.getItem(KEY));
export let wasRefused = false;

export function setToken(value: string): void {
  sessionStorage.setItem(KEY, value);
  token.set(value);
}

export function dropToken(refused: string): void {
  if (refused !== token.value) return;
  wasRefused = true;
  sessionStorage.removeItem(KEY);
  token.set(null);
}

/** Takes the token from the printed link, and out of the address bar, or else from another tab of the dashboard. */
export function findToken(): void {
  const takeFromLink = (): void => {
    const linked = new URLSearchParams(location.hash.slice(1)).get(KEY);
    if (!linked) return;
    history.replaceState(null, "", location.pathname + location.search);
    setToken(linked);
  };
  takeFromLink();
  addEventListener("hashchange", takeFromLink);

  const tabs = new BroadcastChannel(KEY);
  tabs.addEventListener("message", ({ data }: MessageEvent<string | null>) => {
    if (data === null && token.value) tabs.postMessage(token.value);
    else if (data && !token.value) setToken(data);
  });
  if (!token.value) tabs.postMessage(null);
}
