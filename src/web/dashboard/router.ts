import { useEffect } from "preact/hooks";
import { Observable } from "./observable.js";

export const address = new Observable(new URL(location.href));

export function navigate(href: string, how: "pushState" | "replaceState" = "pushState"): void {
  if (new URL(href, location.href).href !== location.href) history[how](null, "", href);
  address.set(new URL(location.href));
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

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · msbsnap`), [title]);
}
