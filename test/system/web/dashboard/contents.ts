import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { snapshotWith } from "../../../support/browser.js";
import {
  button,
  expectRows,
  expectText,
  link,
  list,
  main,
  MARKUP,
  PATIENCE,
  press,
  requestsOf,
  row,
  slowDoubleClick,
} from "../../../support/dashboard.js";
import { diskOf, flipBit, MiB, noise } from "../../../support/disks.js";
import { must } from "../../../support/process.js";
import { serve } from "../../../support/serve.js";

const at = (server, path: string) => server.link.replace("/#", `${path}#`);
const smallFiles = (count: number) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`app/lib/${1000 + index}.js`, "x"]));
const download = async (page, name: string) =>
  (await Promise.all([page.waitForEvent("download"), button(page, name).click()]))[0];

export function contentsTests(open) {
  test("files are browsed, found and downloaded, with a guest's markup shown as text", async () => {
    const big = noise(20 * MiB);
    const files = {
      "etc/conf": MARKUP,
      [`etc/${MARKUP}`]: "",
      "it's 100% ü.bin": big,
      "bin/link": { target: "../etc/conf" },
    };
    await snapshotWith("app", files, (builder) => builder.label("note", `${MARKUP}\u202e`));
    const server = await serve(["--json"]);
    const page = await open(at(server, "/snapshots/app"));
    await expectText(main(page), `${MARKUP}\\u202e`);

    await link(page, "Files").click();
    await slowDoubleClick(row(page, "bin/"), () => row(page, "link").waitFor());
    await row(page, "link").click();
    await link(page, "../etc/conf").click();
    await expectText(page.getByRole("region", { name: "Content" }), MARKUP);
    await link(page, "etc").click();
    await expectRows(list(page, "Files"), [MARKUP, "conf"]);
    expect(await main(page).locator("img").count()).toBe(0);
    const folder = await download(page, "Download folder");
    expect(folder.suggestedFilename()).toBe("etc.tar");
    expect(await must("tar", ["-xOf", await folder.path(), "--wildcards", "*conf"])).toBe(MARKUP);

    await page.getByLabel("Find a file").fill("et?");
    await expectRows(list(page, "Found"), ["/etc/"]);
    expect(await list(page, "Found").innerText()).not.toContain("KiB");
    await page.getByLabel("Find a file").fill("Ü.BIN");
    await expectRows(list(page, "Found"), ["/it's 100% ü.bin"]);
    await press(page, "Enter");
    await page.reload();
    await expectText(main(page), "This is not a text file");
    await vi.waitUntil(() => !server.holdsDisk(), PATIENCE);
    const file = await download(page, "Download");
    expect(file.suggestedFilename()).toBe("it's 100% ü.bin");
    expect(file.url()).not.toContain(server.token);
    expect(readFileSync(await file.path()).equals(big)).toBe(true);
    expect((await server.stop()).stderr).toBe("");
  });

  test("a file whose disk changes while it is sent is cut off, and never looks whole", async () => {
    const snapshot = await snapshotWith("base", { big: noise(40 * MiB) });
    const response = await (await serve()).send("/snapshots/base/file?path=/big");
    flipBit(diskOf(snapshot));
    expect(response.headers.get("content-length")).toBe(String(40 * MiB));
    await expect(response.arrayBuffer().then(({ byteLength }) => byteLength)).rejects.toThrow("terminated");
  });

  test("the list and the treemap go by the space taken, and Back keeps the order and the position", async () => {
    await snapshotWith("app", { ...smallFiles(500), "opt/blob": noise(MiB), "var/lastlog": { hole: 2 ** 31 } });
    const page = await open(at(await serve(), "/snapshots/app/files"));
    await page.getByLabel("Largest first").check();
    await expectRows(list(page, "Files"), ["app/", "opt/", "var/"]);
    expect(await list(page, "Files").innerText()).not.toContain("GiB");
    await row(page, "app/").click();
    await row(page, "lib/").click();
    await row(page, "1000.js").waitFor();
    await press(page, "End", "Enter");
    await expectText(page.getByRole("navigation", { name: "Path" }), "1499.js");
    await page.goBack();
    await expectText(list(page, "Files").locator(".cursor"), "1499.js");
    expect(await page.getByLabel("Largest first").isChecked()).toBe(true);

    await link(page, "All files").click();
    await link(page, "Space").click();
    const tile = (name: string) => page.getByRole("group").getByRole("link", { name });
    const areaOf = (name: string) => tile(name).evaluate((box) => box.clientWidth * box.clientHeight);
    expect((await areaOf("app/")) / (await areaOf("opt/"))).toBeCloseTo(2, 0);
    await tile("opt/").press("Enter");
    await tile("blob 1 MiB").click();
    await expectText(main(page), "1 MiB, taking 1 MiB");
  });

  test("changes are filtered, shown line by line in both layouts, and compared with any snapshot", async () => {
    const conf = (port: string) => `host = here\nport = ${port}\n`;
    await snapshotWith("other", { "etc/conf": conf("1"), "etc/link": { target: "conf" } });
    const base = await snapshotWith("base", { "etc/conf": conf("80"), "etc/old": "old" });
    const files = { "etc/conf": `${conf("8080")}${MARKUP}\u202e`, "etc/link": { target: "conf" } };
    await snapshotWith("app", files, (builder) => builder.parent(base));
    const page = await open(at(await serve(), "/snapshots/app/changes"));
    await expectRows(list(page, "Changes"), ["/etc/conf", "/etc/link", "/etc/old"]);
    await expectText(main(page), "1 added, 1 changed, 1 deleted");
    await expectText(row(page, "/etc/link"), "link to conf");

    const requests = requestsOf(page);
    const diff = page.getByRole("region", { name: "Text change" });
    const cells = () =>
      diff.locator("tr").evaluateAll((rows) => rows.map((tr) => [...tr.cells].map((td) => td.textContent)));
    const last = `${MARKUP}\\u202e no newline at the end`;
    await page.getByLabel("Filter paths").fill("CONF");
    await press(page, "Enter");
    await expect.poll(cells, PATIENCE).toEqual([
      ["1", "1", "host = here"],
      ["2", "", "port = 80"],
      ["", "2", "port = 8080"],
      ["", "3", last],
    ]);
    expect(await diff.locator("mark").allTextContents()).toEqual(["80", "8080"]);
    await page.getByLabel("Side by side").check();
    await expect.poll(cells, PATIENCE).toEqual([
      ["1", "host = here", "1", "host = here"],
      ["2", "port = 80", "2", "port = 8080"],
      ["", "", "3", last],
    ]);
    await page.goBack();
    await expectRows(list(page, "Changes"), ["/etc/conf"]);
    expect(requests(/diff$/)).toEqual([]);

    await page.getByLabel("Filter paths").clear();
    await button(page, "Compare with…").click();
    await page.keyboard.type("other");
    await press(page, "Enter");
    await page.reload();
    await expectRows(list(page, "Changes since other"), ["/etc/conf"]);
  });
}
