import { expect, test } from "vitest";
import { Workspace } from "../../../../src/sdk/index.js";
import { button, expectText, link, main, PATIENCE, returnToWindow } from "../../../support/dashboard.js";
import { serve } from "../../../support/serve.js";

export function signInTests(open) {
  test("the link is worthless once opened, and the tab serves a reload, a second tab and that stale link", async () => {
    const server = await serve(["--json"]);
    const page = await open(server.link);
    await expectText(main(page), "No snapshots yet");
    expect(await page.evaluate(() => navigation.entries().map((entry) => entry.url))).toEqual([`${server.origin}/`]);
    const authorization = `Bearer ${server.link.split("#token=")[1]}`;
    expect((await server.send("/snapshots", { headers: { authorization } })).status).toBe(401);

    const requests = [];
    page.context().on("request", (request) => requests.push(request.url() + (request.headers().referer ?? "")));
    await page.reload();
    await expectText(main(page), "No snapshots yet");
    const second = await page.context().newPage();
    await second.goto(`${server.origin}/system/workspaces`);
    await expectText(main(second), "No Workspaces yet");
    await second.close();
    expect(requests).toContain(`${server.origin}/api/workspaces`);
    expect(requests.join()).not.toContain(server.token);
    expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });

    await Promise.all([page.waitForResponse("**/api/session"), page.goto(server.link)]);
    await link(page, "Workspaces").click();
    await expectText(main(page), "No Workspaces yet");
  });

  test("the token is asked for when the link has none, and a server that is gone is named", async () => {
    const server = await serve([], { env: { MSBSNAP_TOKEN: "right" } });
    const page = await open(server.link);
    await page.getByLabel("Token").fill("wrong ✓");
    await page.keyboard.press("Enter");
    await expectText(page.getByRole("alert"), "refused that token");
    await page.getByLabel("Token").fill("right");
    await page.keyboard.press("Enter");
    await expectText(main(page), "No snapshots yet");

    await server.stop();
    await returnToWindow(page);
    await expectText(page.getByRole("alert"), "msbsnap serve is still running");
    expect(await main(page).innerText()).not.toContain("No snapshots yet");

    const restarted = await serve(["--port", new URL(server.origin).port]);
    await returnToWindow(page);
    await page.getByLabel("Token").fill("anything");
    await restarted.stop();
    await page.keyboard.press("Enter");
    await expectText(page.getByRole("alert"), "msbsnap serve is still running");
    expect(await main(page).innerText()).toContain("Sign in");
  });

  test("it is asked for again after a restart, and an unsaved recipe survives that", async () => {
    const first = await serve();
    const page = await open(first.link.replace("/#", "/system/workspaces/new#"));
    await page.getByLabel("Name").fill("api");
    await page.getByLabel("Location").fill("acme/api");
    await first.stop();
    const second = await serve(["--port", new URL(first.origin).port]);
    await button(page, "Create").click();
    await page.getByLabel("Token").fill(second.link);
    await page.keyboard.press("Enter");
    await expect.poll(() => Workspace.list(), PATIENCE).toMatchObject([{ name: "api" }]);
    await expectText(main(page), "Not built");
  });
}
