import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { push, remoteUsage, Snapshot } from "../../../../src/sdk/index.js";
import { snapshotWith } from "../../../support/browser.js";
import { expectRows, expectText, link, list, main, returnToWindow, row } from "../../../support/dashboard.js";
import { MiB, noise } from "../../../support/disks.js";
import { tempDir } from "../../../support/home.js";
import { serve } from "../../../support/serve.js";

export function remoteTests(open) {
  test("it shows what is there, what is here and what sharing saves, or why it cannot", async () => {
    const remote = join(tempDir(), "remote");
    const files = { blob: noise(2 * MiB) };
    await push(await snapshotWith("both", files), remote, { image: false, create: true });
    await push(await snapshotWith("gone", { ...files, more: "x" }), remote, { image: false });
    await Snapshot.remove("gone");
    await snapshotWith("mine", { other: "y" });
    const { storedBytes, unsharedBytes } = await remoteUsage(remote);
    expect(unsharedBytes - storedBytes).toBeGreaterThan(1.5 * MiB);

    const page = await open((await serve(["--remote", remote])).link);
    await link(page, "Remote").click();
    await expectText(row(page, "both"), "here and there");
    await expectText(row(page, "gone"), "only there");
    await expectText(row(page, "mine"), "only here");
    await expectText(main(page), `MiB · ${Math.floor(100 * (1 - storedBytes / unsharedBytes))}%`);
    await page.getByLabel("Only here").check();
    await page.reload();
    await expectRows(list(page, "Snapshots"), ["mine"]);

    renameSync(remote, `${remote}-unmounted`);
    await returnToWindow(page);
    await expectText(page.getByRole("alert"), remote);
    expect(await main(page).innerText()).not.toContain("only here");
  });
}
