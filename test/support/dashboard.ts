import type { Locator, Page } from "playwright-core";
import { expect } from "vitest";

export const MARKUP = "<img src=x onerror=alert(1)>";
export const PATIENCE = { timeout: 30_000, interval: 25 };

export const main = (page: Page) => page.getByRole("main");
export const button = (page: Page | Locator, name: string) => page.getByRole("button", { name, exact: true });
export const link = (page: Page | Locator, name: string) => page.getByRole("link", { name, exact: true });
export const list = (page: Page, name: string) => page.getByRole("listbox", { name });
export const row = (page: Page | Locator, text: string) => page.getByRole("option").filter({ hasText: text });

export const expectText = (where: Locator, text: string) =>
  expect.poll(() => where.innerText(), PATIENCE).toContain(text);
export const expectRows = (rows: Locator, names: string[]) =>
  expect.poll(() => rows.locator(".name").allTextContents(), PATIENCE).toEqual(names);

export async function press(page: Page, ...keys: string[]) {
  for (const key of keys) await page.keyboard.press(key);
}

/** What the browser does when the user comes back from a terminal. */
export const returnToWindow = (page: Page) => page.evaluate(() => dispatchEvent(new Event("focus")));

/** A double-click so slow that the page has answered the first click, as `answered` tells, before the second lands. */
export async function slowDoubleClick(target: Locator, answered: () => Promise<unknown>) {
  await target.click();
  await answered();
  await target.page().mouse.down({ clickCount: 2 });
  await target.page().mouse.up({ clickCount: 2 });
}

/** The paths under /api that the page asks for from now on, each after its method. */
export function requestsOf(page: Page) {
  const requests: string[] = [];
  page.on("request", (request) => requests.push(`${request.method()} ${new URL(request.url()).pathname}`));
  return (pattern: RegExp) => requests.filter((request) => pattern.test(request));
}

export const spillsSideways = (page: Page) =>
  page.evaluate(() =>
    [...document.querySelectorAll("html, .pane, .page")].some((box) => box.scrollWidth > box.clientWidth),
  );
