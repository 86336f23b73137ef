import { chmodSync, truncateSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { ensure, Snapshot, Workspace } from "../../../../src/sdk/index.js";
import {
  button,
  expectText,
  link,
  main,
  MARKUP,
  PATIENCE,
  requestsOf,
  returnToWindow,
  slowDoubleClick,
} from "../../../support/dashboard.js";
import { diskOf } from "../../../support/disks.js";
import { gate, useFakeBuilder, writeProfile } from "../../../support/fake-builder.js";
import { makeRepo } from "../../../support/git.js";
import { serve } from "../../../support/serve.js";

const at = (server, path: string) => server.link.replace("/#", `/system/workspaces${path}#`);
const expectState = (page, state: string) => expectText(page.locator(".title"), state);

async function workspaceWith(setupScript: string) {
  useFakeBuilder();
  const repos = [{ provider: "git", repo: makeRepo("api", { word: "hello" }) }];
  await Workspace.create({ name: "api", repos, setupScript });
  const edit = (script: string) => Workspace.update("api", { name: "api", repos, setupScript: script });
  return { profile: writeProfile({}), repos, edit };
}

export function workspacesTests(open) {
  test("one is created, built while the page is reloaded, edited and deleted", async () => {
    useFakeBuilder();
    const step = gate();
    const profile = writeProfile({});
    const page = await open(at(await serve(["--profile", profile]), ""));
    await link(page, "New Workspace").click();
    await page.getByLabel("Name").fill("api");
    await page.getByLabel("Location").fill(makeRepo("api", { "AGENTS.md": `Mind ${MARKUP}` }));
    await page
      .getByLabel("Setup script")
      .fill(`printf '\\033[32m%s\\033[0m!\\n' '${MARKUP}'; ${step.script}; echo after`);
    await page.reload();
    await button(page, "Create").click();
    await expectText(page.getByRole("group", { name: "Repository 1" }).getByRole("alert"), "owner/name");
    expect(await page.locator("[aria-invalid=true]:focus").getAttribute("aria-label")).toBe("Location");
    expect(await main(page).innerText()).not.toContain("repos.0");
    await page.getByLabel("Provider").selectOption("git");
    await button(page, "Create").click();
    await expectState(page, "Not built");

    await slowDoubleClick(button(page, "Build"), () => expectText(page.getByRole("log"), `${MARKUP}!`));
    await page.reload();
    await expectText(page.getByRole("log"), `${MARKUP}!`);
    await expectState(page, "Building");
    step.open();
    await expectState(page, "Fresh");
    await expectText(page.getByRole("log"), "\nafter");
    await expectText(page.getByRole("region", { name: "AGENTS.md in /workspace/repos/api" }), `Mind ${MARKUP}`);
    const { snapshot } = await Workspace.get("api");
    await expectText(main(page), snapshot.digest);
    await link(page, snapshot.name).click();
    await expectText(page.getByRole("heading", { level: 1 }), snapshot.name);

    await page.goBack();
    await link(page, "Edit").click();
    await page.getByLabel("Setup script").fill("exit 7");
    await button(page, "Save").click();
    await expectState(page, "Not built");
    await expectText(main(page), "The last build used an earlier recipe");
    expect(await page.getByRole("log").count()).toBe(0);

    await button(page, "Delete").click();
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await button(page, "Delete").click();
    await button(page, "Delete Workspace").click();
    await expectText(main(page), "No Workspaces yet");
    expect(await Workspace.list()).toEqual([]);
  });

  test("the badge, the snapshot, the error and the log are of one recipe, across edits and a restart", async () => {
    const { profile, edit } = await workspaceWith("echo first");
    const { digest } = await ensure(profile, { workspace: "api" });
    await edit("echo second; exit 7");
    const options = { env: { MSBSNAP_TOKEN: "kept" } };
    const server = await serve(["--profile", profile], options);
    const page = await open(`${server.origin}/system/workspaces/api#token=kept`);
    await button(page, "Build").click();
    await expectText(page.getByRole("alert"), "status 7");

    await server.stop();
    await returnToWindow(page);
    await expectText(page.getByRole("alert"), "connection to the server");
    await serve(["--profile", profile, "--port", new URL(server.origin).port], options);
    await returnToWindow(page);
    await expectState(page, "Build failed");
    await expectText(page.getByRole("log"), "\nsecond");

    await edit("echo third");
    await returnToWindow(page);
    await expectState(page, "Not built");
    expect(await page.getByRole("alert").count()).toBe(0);

    await edit("echo first");
    await returnToWindow(page);
    await expectState(page, "Fresh");
    await expectText(main(page), digest);
    await expectText(page.getByRole("log"), "\nfirst");
  });

  test("seven tabs follow one build, which notes an edit, is cancelled once, and ends with its Workspace", async () => {
    const step = gate();
    const { profile, edit } = await workspaceWith(`echo begun; ${step.script}`);
    const server = await serve(["--profile", profile, "--json"]);
    const page = await open(at(server, "/api"));
    await button(page, "Build").waitFor();
    await server.call("POST", "/workspaces/api/build");
    await button(page, "Build").dispatchEvent("click");
    await expectText(page.getByRole("log"), "\nbegun");
    expect(await page.getByRole("alert").count()).toBe(0);
    const tabs = [];
    while (tabs.length < 6) {
      tabs.push(await page.context().newPage());
      await tabs.at(-1).goto(page.url());
      await expectText(tabs.at(-1).getByRole("log"), "\nbegun");
    }

    await edit(step.script);
    await expectText(main(page), "as they were when it started");
    const requests = requestsOf(page);
    await slowDoubleClick(button(page, "Cancel build"), () => expectText(main(page), "Cancelled"));
    for (const tab of tabs) await tab.close();
    expect(requests(/build$/)).toEqual([expect.stringMatching(/^DELETE/)]);

    await button(page, "Build").click();
    await expectState(page, "Building");
    await Workspace.remove("api");
    await expectText(main(page), "This Workspace is not here");
  });

  test("a damaged snapshot marks its own row alone, and is rebuilt from there", async () => {
    const { profile, repos } = await workspaceWith("true");
    await Workspace.create({ name: "web", repos, setupScript: "echo web" });
    const disk = diskOf(await Snapshot.get((await ensure(profile, { workspace: "api" })).digest));
    chmodSync(disk, 0o600);
    truncateSync(disk, 1);
    const page = await open(at(await serve(["--profile", profile]), ""));
    const rowOf = (name: string) => page.getByRole("row").filter({ has: link(page, name) });
    await expectText(rowOf("api"), "Snapshot damaged");
    await expectText(rowOf("web"), "Not built");
    await button(rowOf("api"), "Rebuild").click();
    await expectText(rowOf("api"), "Fresh");
  });

  test("an edit over another's shows theirs and keeps either, and a missing profile is named", async () => {
    const repos = ["a", "b", "c"].map((name) => ({ provider: "github", repo: `acme/${name}` }));
    await Workspace.create({ name: "api", repos });
    const page = await open(at(await serve(), ""));
    await expectText(page.getByRole("alert"), "msbsnap.json");
    await expectText(page.getByRole("table"), "a, b and 1 more");
    const script = page.getByLabel("Setup script");
    const collide = async (theirs: string) => {
      await link(page, "Edit").click();
      await page.getByRole("textbox", { name: "Setup script" }).fill("mine, unsaved");
      await Workspace.update("api", { name: "api", repos, setupScript: theirs });
      await button(page, "Save").click();
      await expectText(page.getByRole("region", { name: "The saved recipe and yours" }), theirs);
    };
    await link(page, "api").click();
    await collide("theirs");
    await button(page, "Save mine over it").click();
    await vi.waitUntil(async () => (await Workspace.get("api")).setupScript === "mine, unsaved", PATIENCE);

    await collide("theirs again");
    await button(page, "Discard mine").click();
    await expect.poll(() => script.inputValue(), PATIENCE).toBe("theirs again");
    await button(page, "Remove").first().click();
    await button(page, "Save").click();
    await link(page, "Edit").waitFor();
    expect(await Workspace.get("api")).toMatchObject({ setupScript: "theirs again", repos: repos.slice(1) });
  });
}
