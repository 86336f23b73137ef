import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Locator, Page } from "playwright-core";
import { describe, expect, test, vi } from "vitest";
import { Snapshot, Workspace } from "../../../src/sdk/index.js";
import { snapshotWith, useBrowser } from "../../support/browser.js";
import { diskOf, flipBit, makeSnapshot, MiB, noise } from "../../support/disks.js";
import { gate, useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { makeRepo } from "../../support/git.js";
import { manySnapshots, serve, slowToVerify } from "../../support/serve.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const PATIENCE = { timeout: 30_000 };

const open = useBrowser();
const expectText = (where: Locator, text: string) => expect.poll(() => where.innerText(), PATIENCE).toContain(text);
const expectRows = (list: Locator, names: string[]) =>
  expect.poll(() => list.locator(".name").allInnerTexts(), PATIENCE).toEqual(names);
const main = (page: Page) => page.getByRole("main");
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
const link = (page: Page, name: string) => page.getByRole("link", { name, exact: true });
const list = (page: Page, name: string) => page.getByRole("listbox", { name });
const row = (page: Page, text: string) => page.getByRole("option").filter({ hasText: text });

describe("the token", () => {
  test("leaves the address bar and the tab's history, and serves a reload and a second tab", async () => {
    const server = await serve();
    const page = await open(server.link);
    await expectText(main(page), "No snapshots yet");
    const history = await page.evaluate(() => navigation.entries().map((entry) => entry.url));
    expect(history).toEqual([`${server.origin}/`]);

    const requests = [];
    page.context().on("request", (request) => requests.push(request.url() + (request.headers().referer ?? "")));
    await page.reload();
    await expectText(main(page), "No snapshots yet");
    const second = await page.context().newPage();
    await second.goto(`${server.origin}/system/workspaces`);
    await expectText(main(second), "No Workspaces yet");
    expect(requests).toContain(`${server.origin}/api/workspaces`);
    expect(requests.join()).not.toContain(server.token);
    expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });
  });

  test("is asked for when the link has none, and a server that is gone is named", async () => {
    const server = await serve([], { env: { MSBSNAP_TOKEN: "right" } });
    const page = await open(server.link);
    await page.getByLabel("Token").fill("wrong ✓");
    await page.keyboard.press("Enter");
    await expectText(page.getByRole("alert"), "refused that token");
    await page.getByLabel("Token").fill("right");
    await page.keyboard.press("Enter");
    await expectText(main(page), "No snapshots yet");

    await server.stop();
    await link(page, "Workspaces").click();
    await expectText(page.getByRole("alert"), "msbsnap serve is still running");
  });

  test("is asked for again after a restart, and an unsaved recipe survives that", async () => {
    const first = await serve();
    const page = await open(first.link.replace("/#", "/system/workspaces/new#"));
    await page.getByLabel("Name").fill("api");
    await page.getByLabel("Location").fill("acme/api");
    await first.stop();
    const second = await serve(["--port", new URL(first.origin).port]);
    await button(page, "Create").click();
    await page.getByLabel("Token").fill(second.link);
    await page.keyboard.press("Enter");
    await expectText(main(page), "Not built");
    expect(await Workspace.list()).toMatchObject([{ name: "api" }]);
  });
});

describe("snapshots", () => {
  test("descriptor, files, changes and a download, with a guest's markup shown as text", async () => {
    const big = noise(40 * MiB);
    const base = await snapshotWith("base", { "etc/conf": "one", "etc/old": "old" });
    const files = { "etc/conf": MARKUP, [`etc/${MARKUP}`]: "", "it's 100% ü.bin": big };
    await snapshotWith("app", files, (builder) => builder.parent(base).label("note", `${MARKUP}\u202e`));
    const server = await serve();
    const page = await open(server.link);
    await expectRows(list(page, "Snapshots"), ["base", "app"]);
    await row(page, "app").click();
    await expectText(main(page), `${MARKUP}\\u202e`);

    await link(page, "Changes").click();
    await expectRows(list(page, "Changes"), [`/etc/${MARKUP}`, "/etc/conf", "/etc/old", "/it's 100% ü.bin"]);
    await expectText(main(page), "2 added, 1 changed, 1 deleted");
    await row(page, "/etc/conf").click();
    await expectText(page.getByRole("region", { name: "Content" }), MARKUP);
    await link(page, "etc").click();
    await expectRows(list(page, "Files"), [MARKUP, "conf"]);
    expect(await main(page).locator("img").count()).toBe(0);

    await link(page, "All files").click();
    await page.getByLabel("Largest first").check();
    await expectRows(list(page, "Files"), ["it's 100% ü.bin", "etc/"]);
    await row(page, ".bin").click();
    await page.reload();
    await expectText(main(page), "This is not a text file");
    await vi.waitUntil(() => !server.holdsDisk(), PATIENCE);
    const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Download").click()]);
    expect(download.suggestedFilename()).toBe("it's 100% ü.bin");
    expect(download.url()).not.toContain(server.token);
    expect(readFileSync(await download.path()).equals(big)).toBe(true);
    expect((await server.stop()).stderr).toMatch(/^Open that link.*\n$/);
  });

  test("a file whose disk changes while it is sent is cut off, and never looks whole", async () => {
    const snapshot = await snapshotWith("base", { big: noise(40 * MiB) });
    const response = await (await serve()).send("/snapshots/base/file?path=/big");
    flipBit(diskOf(snapshot));
    expect(response.status).toBe(200);
    await expect(response.arrayBuffer()).rejects.toThrow("terminated");
  });

  test("verify shows progress, can be cancelled, and tells sound from damaged", async () => {
    await slowToVerify("slow");
    const sound = await makeSnapshot("sound");
    const server = await serve();
    const page = await open(server.link);
    await row(page, "slow").click();
    await button(page, "Verify").click();
    await expect.poll(() => page.getByRole("progressbar").evaluate((bar) => bar.value), PATIENCE).toBeGreaterThan(0);
    await button(page, "Cancel").click();
    await vi.waitUntil(() => !server.holdsDisk(), PATIENCE);

    await row(page, "sound").click();
    await button(page, "Verify").click();
    await expectText(main(page), "Verified: the disk matches");
    flipBit(diskOf(sound));
    await button(page, "Verify").click();
    await expectText(page.getByRole("alert"), "upper.ext4");
    expect(await main(page).innerText()).not.toContain("Verified");
  });

  test("a damaged, an orphaned and a removed snapshot each say so, on a narrow window", async () => {
    const parent = await makeSnapshot("parent");
    const orphan = await makeSnapshot("orphan", undefined, (builder) => builder.parent(parent));
    rmSync(parent.path, { recursive: true });
    writeFileSync(join((await makeSnapshot("broken")).path, "snapshot.json"), "{");
    const page = await open((await serve()).link, { viewport: { width: 340, height: 640 } });

    await row(page, "damaged").click();
    await expectText(page.getByRole("alert"), "snapshot.json");
    await link(page, "← All snapshots").click();
    await row(page, "parent missing").click();
    await expectText(main(page), parent.digest);
    const spills = () => [...document.querySelectorAll("html, .pane")].some((box) => box.scrollWidth > box.clientWidth);
    expect(await page.evaluate(spills)).toBe(false);
    await link(page, "Changes").click();
    await expectText(main(page), "Its parent is missing");

    await Snapshot.remove(orphan);
    await page.evaluate(() => dispatchEvent(new Event("focus")));
    await expectText(main(page), "This snapshot is not here");
  });

  test("5,000 with a chain of 1,000 are drawn a screen at a time, and all reached by keyboard", async () => {
    await manySnapshots(5000, (index) => (index < 1000 ? index - 1 : index % 5 === 0 ? null : index - 1));
    const page = await open((await serve()).link);
    await expectText(main(page), "5,000 snapshots");
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const cursor = page.locator(".cursor");

    await press("/", "Tab", "End", "ArrowUp");
    await expect.poll(() => cursor.getAttribute("aria-posinset"), PATIENCE).toBe("4999");
    expect(await page.getByRole("option").count()).toBeLessThan(50);
    expect(await cursor.locator("a").evaluate((row) => getComputedStyle(row).outlineStyle)).toBe("solid");
    const { y, height } = await cursor.boundingBox();
    expect(y > 0 && y + height <= 720).toBe(true);

    await press("/");
    await page.keyboard.type("n=999");
    await expectRows(list(page, "Snapshots"), ["s999"]);
    await press("Tab", "Enter");
    await expectText(page.getByRole("heading", { level: 1 }), "s999");
    await page.getByRole("region", { name: "Snapshot" }).getByRole("link", { name: "s998" }).click();
    await page.reload();
    await expectText(page.getByRole("option", { selected: true }), "s998");
  });
});

describe("Workspaces", () => {
  test("one is created, built while the page is reloaded, edited and deleted", async () => {
    useFakeBuilder();
    const step = gate();
    const profile = writeProfile({});
    const server = await serve(["--profile", profile]);
    const page = await open(server.link);
    await link(page, "Workspaces").click();
    await link(page, "New Workspace").click();
    await page.getByLabel("Name").fill("api");
    await page.getByLabel("Location").fill(makeRepo("api", { "AGENTS.md": `Mind ${MARKUP}` }));
    await page
      .getByLabel("Setup script")
      .fill(`printf '\\033[32m%s\\033[0m!\\n' '${MARKUP}'; ${step.script}; echo after`);
    await button(page, "Create").click();
    await expectText(page.getByRole("alert"), "owner/name");
    await page.getByLabel("Provider").selectOption("git");
    await button(page, "Create").click();
    await expectText(main(page), "Not built");

    await button(page, "Build").click();
    await expectText(page.getByRole("log"), `${MARKUP}!`);
    await page.reload();
    await expectText(page.getByRole("log"), `${MARKUP}!`);
    await expectText(main(page), "Building");
    step.open();
    await expectText(page.getByRole("log"), "after");
    await expectText(main(page), "Fresh");
    await expectText(page.getByRole("region", { name: "AGENTS.md in /workspace/repos/api" }), `Mind ${MARKUP}`);
    const { snapshot } = await Workspace.get("api");
    await link(page, snapshot.name).click();
    await expectText(main(page), snapshot.digest);

    writeProfile({ postinstall: [{ cmd: "true" }] }, profile);
    await link(page, "Workspaces").click();
    await expectText(page.getByRole("table"), "Stale");
    await link(page, "api").click();
    await link(page, "Edit").click();
    await page.getByLabel("Setup script").fill("exit 7");
    await button(page, "Save").click();
    await button(page, "Build").click();
    await expectText(page.getByRole("alert"), "status 7");

    await button(page, "Delete").click();
    await page.keyboard.press("Enter");
    expect(await page.getByRole("dialog").count()).toBe(0);
    await button(page, "Delete").click();
    await button(page, "Delete Workspace").click();
    await expectText(main(page), "No Workspaces yet");
    expect(await Workspace.list()).toEqual([]);
  });

  test("an edit of a stale revision is refused and kept on the page, and a missing profile is named", async () => {
    const repos = ["a", "b"].map((name) => ({ provider: "github", repo: `acme/${name}` }));
    await Workspace.create({ name: "api", repos });
    const page = await open((await serve()).link);
    await link(page, "Workspaces").click();
    await expectText(page.getByRole("alert"), "msbsnap.json");
    await link(page, "api").click();
    await link(page, "Edit").click();
    await page.getByLabel("Setup script").fill("mine");
    await Workspace.update("api", { name: "api", repos, setupScript: "theirs" });
    await button(page, "Save").click();
    await expectText(page.getByRole("alert"), "revision 2");
    expect(await page.getByLabel("Setup script").inputValue()).toBe("mine");

    await button(page, "Discard my edits and load it").click();
    await expect.poll(() => page.getByLabel("Setup script").inputValue(), PATIENCE).toBe("theirs");
    await button(page, "Remove").first().click();
    await button(page, "Save").click();
    await link(page, "Edit").waitFor();
    expect(await Workspace.get("api")).toMatchObject({ setupScript: "theirs", repos: [{ repo: "acme/b" }] });
  });
});
