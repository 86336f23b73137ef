import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ensure } from "../../../src/sdk/index.js";
import { useFakeBuilder, writeProfile } from "../../support/fake-builder.js";
import { makeRepo } from "../../support/git.js";
import { ROOT, tempDir } from "../../support/home.js";
import { must, run } from "../../support/process.js";

const manifest = (name: string, more: object) => JSON.stringify({ name, version: "1.0.0", ...more });
const BUILD = { postinstall: "echo yes > built" };

async function packed(name: string, more: object) {
  const folder = tempDir();
  writeFileSync(join(folder, "package.json"), manifest(name, more));
  await must("tar", ["-czf", "it.tgz", "--transform=s,^,package/,", "package.json"], { cwd: folder });
  return `file:${folder}/it.tgz`;
}

describe.each(["npm11", "npm12"])("under %s", (npm) => {
  /** Runs the very script that a builder is given, with the guest's folders moved into a temporary one. */
  async function install(version: string, npmrc = "") {
    const fake = useFakeBuilder();
    await ensure(writeProfile({ dependencies: [{ type: "npm", package: "tool", version }] }));
    const { script, args } = fake.commands().find((command) => command.script.includes("npm install"));
    const guest = tempDir();
    writeFileSync(join(guest, ".npmrc"), npmrc);
    const bins = ["node24", npm].map((tool) => join(ROOT, ".cache", tool, "node_modules/.bin"));
    const env = ["-i", `HOME=${guest}`, `PATH=${bins.join(":")}:/usr/bin:/bin`, "npm_config_offline=true"];
    const moved = script.replaceAll(/\/usr\/local|\/var\/tmp/g, guest);
    const { status, stderr } = await run("env", [...env, "sh", "-ec", moved, "sh", ...args], { cwd: guest });
    return { status, stderr, read: (path: string) => readFileSync(join(guest, "lib/node_modules/tool", path), "utf8") };
  }

  test("the install scripts of a package and of its dependencies run, whatever the image's npmrc says", async () => {
    const dependencies = { part: await packed("part", { scripts: BUILD }) };
    const { read, ...result } = await install(
      await packed("tool", { scripts: BUILD, dependencies }),
      "ignore-scripts=true",
    );
    expect(result).toMatchObject({ status: 0 });
    expect([read("built"), read("node_modules/part/built")]).toEqual(["yes\n", "yes\n"]);
  });

  test("a script that fails fails the step", async () => {
    expect((await install(await packed("tool", { scripts: { postinstall: "exit 7" } }))).status).toBe(7);
  });

  test("a version may be a git URL", async () => {
    const repo = makeRepo("tool", { "package.json": manifest("tool", {}) });
    const { read, ...result } = await install(`git+file://${repo}`);
    expect(result).toMatchObject({ status: 0 });
    expect(JSON.parse(read("package.json")).name).toBe("tool");
  });
});
