import { chmodSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { inspectSnapshot, pinSnapshot, Snapshot } from "../../../../src/sdk/index.js";
import { formatBytes } from "../../../../src/text.js";
import {
  button,
  expectRows,
  expectText,
  link,
  list,
  main,
  PATIENCE,
  press,
  requestsOf,
  returnToWindow,
  row,
  slowDoubleClick,
  spillsSideways,
} from "../../../support/dashboard.js";
import { diskOf, flipBit, makeSnapshot } from "../../../support/disks.js";
import { fixture } from "../../../support/home.js";
import { must } from "../../../support/process.js";
import { manySnapshots, serve, slowToVerify } from "../../../support/serve.js";

const childOf = (parent, name: string) => makeSnapshot(name, undefined, (builder) => builder.parent(parent));
const detail = (page) => page.getByRole("region", { name: "Snapshot", exact: true });
const names = async () => (await Snapshot.list()).map(({ name }) => name).toSorted();

export function snapshotsTests(open) {
  test("verify goes on beside other pages, says when it was stopped, and its verdict follows the disk", async () => {
    await slowToVerify("slow");
    const sound = await makeSnapshot("sound");
    const server = await serve();
    const page = await open(server.link);
    const requests = requestsOf(page);
    const progressing = () =>
      expect.poll(() => page.getByRole("progressbar").evaluate((bar) => bar.value), PATIENCE).toBeGreaterThan(0);
    await row(page, "slow").click();
    await slowDoubleClick(button(page, "Verify"), progressing);
    await row(page, "sound").click();
    await expectText(row(page, "slow"), "verifying");
    await page.goBack();
    await slowDoubleClick(button(page, "Cancel"), () => expectText(main(page), "stopped before the end"));
    await vi.waitUntil(() => !server.holdsDisk(), PATIENCE);
    expect(requests(/verify/)).toHaveLength(1);

    await row(page, "sound").click();
    await button(page, "Verify").click();
    await expectText(main(page), "Verified just now");
    flipBit(diskOf(sound));
    await button(page, "Verify").click();
    await expectText(page.getByRole("alert"), "upper.ext4");
    await expectText(row(page, "sound"), "damaged");

    flipBit(diskOf(sound));
    await button(page, "Verify").click();
    await expectText(main(page), "Verified just now");
    chmodSync(diskOf(sound), 0o600);
    truncateSync(diskOf(sound), 1);
    await returnToWindow(page);
    await expectText(row(page, "sound"), "damaged");
    expect(await main(page).innerText()).not.toContain("Verified");
  });

  test("a damaged, an orphaned and a removed snapshot each say so, on a narrow window", async () => {
    await Snapshot.load(fixture("0.7.2-integrity.msb"));
    const [orphan] = await Snapshot.list();
    writeFileSync(join((await makeSnapshot("broken")).path, "snapshot.json"), "{");
    const page = await open((await serve()).link, { viewport: { width: 340, height: 640 } });

    await row(page, "damaged").click();
    await expectText(page.getByRole("alert"), "snapshot.json");
    await link(page, "← All snapshots").click();
    await row(page, "parent missing").click();
    await expectText(detail(page), orphan.digest);
    expect(await spillsSideways(page)).toBe(false);
    await link(page, "Changes").click();
    await expectText(main(page), "Its parent is missing");

    rmSync(orphan.path, { recursive: true });
    await returnToWindow(page);
    await expectText(main(page), "This snapshot is not here");
  });

  test("a name, a group or a short digest opens one, with its group's head and its children", async () => {
    const inGroup = (builder) => builder.msb("0.7").group("web");
    const first = await makeSnapshot("v1", undefined, inGroup);
    await makeSnapshot("v2", undefined, (builder) => inGroup(builder).parent(first));
    const server = await serve();
    const page = await open(server.link);
    await expectText(row(page, "web:v2"), "head");
    expect(await row(page, "web:v1").innerText()).not.toContain("head");
    for (const [reference, title] of [
      ["web", "web:v2"],
      ["web%3Av1", "web:v1"],
      [first.digest.slice(7, 19), "web:v1"],
    ]) {
      await page.goto(`${server.origin}/snapshots/${reference}`);
      await expectText(page.getByRole("heading", { level: 1 }), title);
    }
    await expectText(detail(page), "Children\nweb:v2");
    await expectText(detail(page), "Group's head\nweb:v2");

    await button(page, "Rename").click();
    expect(await page.getByLabel("New name").inputValue()).toBe("v1");
    await page.keyboard.type("first\n");
    await expectText(page.getByRole("heading", { level: 1 }), "web:first");
  });

  test("space that two snapshots share is marked in both, and counted once", async () => {
    const one = await makeSnapshot("one");
    const { path } = one;
    const diskBytes = statSync(diskOf(one)).blocks * 512;
    const { allocatedBytes } = await inspectSnapshot(path);
    await must("cp", ["-al", path, `${path}-twin`]);
    const page = await open((await serve()).link);
    await row(page, "twin").click();
    await expectText(detail(page), `${formatBytes(diskBytes)} is shared`);
    expect(await page.getByTitle("of it is shared").count()).toBe(2);
    await expectText(main(page), `2 snapshots · ${formatBytes(2 * allocatedBytes - diskBytes)}`);
  });

  test("one is pinned, renamed and removed, and only what the confirmation named goes", async () => {
    const base = await makeSnapshot("base");
    const app = await childOf(base, "app");
    const leaf = await childOf(app, "leaf");
    const page = await open((await serve()).link);
    const dialog = page.getByRole("dialog");
    await row(page, "leaf").click();
    await slowDoubleClick(button(page, "Pin"), () => button(page, "Unpin").waitFor());
    await expectText(row(page, "leaf"), "pinned");

    await row(page, "app").click();
    await button(page, "Rename").click();
    await page.keyboard.type("no good");
    await press(page, "Enter");
    await expectText(dialog.getByRole("alert"), "not a valid snapshot name");
    await page.getByLabel("New name").fill("api");
    await press(page, "Enter");
    await expectText(page.getByRole("heading", { level: 1 }), "api");

    await button(page, "Remove").click();
    await expectText(dialog, "Unpin leaf first");
    expect(await button(page, "Remove 2 snapshots").isDisabled()).toBe(true);
    await press(page, "Enter");
    await row(page, "leaf").click();
    await button(page, "Unpin").click();
    await button(page, "Pin").waitFor();

    await row(page, "api").click();
    await button(page, "Remove").click();
    await expectRows(dialog, ["api", "leaf"]);
    await page.getByLabel("Remove its 1 descendant too").check();
    await childOf(leaf, "late");
    await button(page, "Remove 2 snapshots").click();
    await expectText(dialog.getByRole("alert"), "late descends from api");
    expect(await names()).toEqual(["api", "base", "late", "leaf"]);

    await press(page, "Escape");
    await row(page, "late").waitFor();
    await button(page, "Remove").click();
    await page.getByLabel("Remove its 2 descendants too").check();
    await pinSnapshot(base);
    await button(page, "Remove 3 snapshots").click();
    await expectRows(list(page, "Snapshots"), ["base"]);
    await expectText(page.getByRole("heading", { level: 1 }), "base");
    expect(await names()).toEqual(["base"]);
  });

  test("5,000 with a chain of 1,000 are drawn a screen at a time, and all reached by keyboard", async () => {
    await manySnapshots(5000, (index) => (index < 1000 ? index - 1 : index % 5 === 0 ? null : index - 1));
    const page = await open((await serve()).link);
    await expectText(main(page), "5,000 snapshots");
    const filter = page.getByLabel("Filter snapshots");
    const cursor = page.locator(".cursor");
    const expectCursorAt = (position: number) =>
      expect.poll(() => cursor.getAttribute("aria-posinset"), PATIENCE).toBe(String(position));

    await press(page, "/", "ArrowDown");
    await expectCursorAt(2);
    await press(page, "Tab", "End", "ArrowUp");
    await expectCursorAt(4999);
    expect(await page.getByRole("option").count()).toBeLessThan(50);
    expect(await cursor.locator("a").evaluate((row) => getComputedStyle(row).outlineStyle)).toBe("solid");
    const { y, height } = await cursor.boundingBox();
    expect(y > 0 && y + height <= 720).toBe(true);

    await press(page, "/");
    await page.keyboard.type("n=99");
    await expectRows(list(page, "Snapshots"), ["s99"]);
    await press(page, "Enter");
    await expectText(page.getByRole("heading", { level: 1 }), "s99");
    await link(detail(page), "s98").click();
    await page.reload();
    expect(await filter.inputValue()).toBe("n=99");
    await filter.clear();
    await expectText(page.getByRole("option", { selected: true }), "98");
  });
}
