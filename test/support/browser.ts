import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { Snapshot, type SnapshotBuilder } from "../../src/sdk/index.js";
import { MiB, PINNED_IMAGE } from "./disks.js";
import { tempDir } from "./home.js";
import { must } from "./process.js";

const OFFLINE = ["disable-quic", "disable-background-networking", "disable-component-update", "disable-sync"];

/** Starts Chromium for this test file. Gives the function that opens a page, whose faults then fail the test. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath =
      process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    const args = [...OFFLINE, "disable-gpu", "no-first-run"].map((flag) => `--${flag}`);
    browser = await chromium.launch({ executablePath, args });
  });
  afterAll(() => browser.close());

  return async (url: string, options: BrowserContextOptions = {}) => {
    const context = await browser.newContext({ viewport: { width: 1200, height: 720 }, ...options });
    const faults: string[] = [];
    context.on("weberror", (fault) => faults.push(String(fault.error())));
    // A breach of the Content-Security-Policy is logged as an error. So is a refusal, which is no fault.
    context.on("console", (message) => {
      if (message.type() === "error" && !message.text().startsWith("Failed to load")) faults.push(message.text());
    });
    context.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`asked for ${request.url()}`);
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(url);
    return page;
  };
}

/** A snapshot of a real ext4 disk on which the guest has these files. */
export async function snapshotWith(
  name: string,
  files: Record<string, string | Buffer | { target: string } | { hole: number }>,
  configure = (builder: SnapshotBuilder) => builder,
) {
  const [root, disk] = [tempDir(), join(tempDir(), "disk.ext4")];
  for (const [path, content] of Object.entries(files)) {
    const file = join(root, "upper", path);
    mkdirSync(dirname(file), { recursive: true });
    if (content.target) symlinkSync(content.target, file);
    else writeFileSync(file, content.hole ? "" : content);
    if (content.hole) truncateSync(file, content.hole);
  }
  writeFileSync(disk, "");
  truncateSync(disk, 512 * MiB);
  await must("mke2fs", ["-q", "-t", "ext4", "-b", "4096", "-d", root, disk]);
  return configure(Snapshot.builder(name).fromDisk(disk, PINNED_IMAGE).recordIntegrity()).create();
}
