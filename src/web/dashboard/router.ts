// What a page shows is in its address, so that Back, a reload and a copied link all give the same view.
import { useEffect } from "preact/hooks";
import { Observable } from "./observable.js";

export type Query = Readonly<Record<string, string | null | undefined>>;

export const address = new Observable(new URL(location.href));

/** Empty values are left out. */
export function withQuery(pathname: string, query: Query): string {
  const search = String(
    new URLSearchParams(Object.entries(query).filter((pair): pair is [string, string] => !!pair[1])),
  );
  return search ? `${pathname}?${search}` : pathname;
}

export function param(name: string): string {
  return address.value.searchParams.get(name) ?? "";
}

/** The present address with some parameters changed. */
export function hereWith(changes: Query): string {
  const { pathname, searchParams } = address.value;
  return withQuery(pathname, { ...Object.fromEntries(searchParams), ...changes });
}

/** For a filter or a sort order, which Back should not step through. */
export function setParam(name: string, value: string): void {
  navigate(hereWith({ [name]: value }), "replaceState");
}

export function navigate(href: string, how: "pushState" | "replaceState" = "pushState"): void {
  address.set(new URL(href, location.href));
  if (address.value.href !== location.href) history[how](null, "", href);
}

/** Makes every plain click on a link change the page in place. */
export function followLinks(): void {
  addEventListener("popstate", () => address.set(new URL(location.href)));
  addEventListener("click", (event) => {
    const link = (event.target as Element).closest<HTMLAnchorElement>("a[href]");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(link.href);
  });
}

/** By the second click of a double-click, something else may lie under the pointer. */
export function ignoreRepeatedClicks(): void {
  const ignore = (event: MouseEvent): void => {
    if (event.detail < 2 || !(event.target as Element).closest("button, a[href]")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignore, { capture: true });
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · msbsnap`), [title]);
}
