import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { currentHome, ROOT, tempDir } from "./home.js";
import { must, run, type RunOptions } from "./process.js";

export type MsbVersion = "0.6.18" | "0.7.2";
export const IMAGE = "localhost/tiny:test";

/** Installed by scripts/install-msb. */
export const msbBinary = (version: MsbVersion = "0.6.18") =>
  join(ROOT, ".cache/msb", version, "node_modules/@superradcompany/microsandbox-linux-x64-gnu/bin/msb");

/** Runs real msb in the current test home. It has to succeed. */
export const msb = (args: string[], version?: MsbVersion, options?: RunOptions) =>
  must(msbBinary(version), args, options);

/** Packs folders, one for each layer, as `docker save` would. Gives the archive's path. */
export async function packImage(
  reference: string,
  layerFolders: string[],
  config: object = {},
  architecture = "amd64",
) {
  const dir = tempDir();
  const layers = layerFolders.map((_, index) => `layer${index}.tar`);
  const steady = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"];
  for (const [index, folder] of layerFolders.entries()) {
    await must("tar", [...steady, "-cf", join(dir, layers[index]), "-C", folder, "."]);
  }
  const diffIds = layers.map(
    (layer) =>
      `sha256:${createHash("sha256")
        .update(readFileSync(join(dir, layer)))
        .digest("hex")}`,
  );
  const image = {
    architecture,
    os: "linux",
    config: { Cmd: ["/bin/sh"], Env: ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], ...config },
    rootfs: { type: "layers", diff_ids: diffIds },
  };
  writeFileSync(join(dir, "config.json"), JSON.stringify(image));
  writeFileSync(
    join(dir, "manifest.json"),
    JSON.stringify([{ Config: "config.json", RepoTags: [reference], Layers: layers }]),
  );
  await must("tar", ["-cf", "image.tar", "manifest.json", "config.json", ...layers], { cwd: dir });
  return join(dir, "image.tar");
}

/** Puts a two-layer image, which cannot boot, into the current home's cache. */
export async function loadTinyImage(content = "tiny", version?: MsbVersion) {
  const folders = ["etc", "opt"].map((name) => {
    const folder = tempDir();
    mkdirSync(join(folder, name));
    writeFileSync(join(folder, name, "file"), content);
    return folder;
  });
  await msb(["load", "-i", await packImage(IMAGE, folders)], version);
}

/** Has msb 0.6.18 make a stopped sandbox without booting it, with `files` written into it. Gives its disk's path. */
export async function stoppedSandbox(name: string, files: Record<string, string | Buffer> = {}, flags: string[] = []) {
  if (!existsSync(join(currentHome(), "cache/manifests"))) await loadTinyImage();
  // With no runtime to launch, msb reports an error and leaves the sandbox stopped.
  const made = await run(msbBinary(), ["create", IMAGE, "--name", name, "--pull", "never", "--no-net", ...flags], {
    env: { MSB_PATH: "/bin/false" },
  });
  if (!existsSync(join(currentHome(), "sandboxes", name))) throw new Error(made.stderr);
  const disk = join(currentHome(), "sandboxes", name, "upper.ext4");
  await writeGuestFiles(disk, files);
  return disk;
}

/** Writes files directly under the guest's root. */
export async function writeGuestFiles(disk: string, files: Record<string, string | Buffer>) {
  const dir = tempDir();
  const commands = Object.entries(files).map(([name, content]) => {
    writeFileSync(join(dir, name), content);
    return `write ${join(dir, name)} ${name}\n`;
  });
  if (commands.length === 0) return;
  const exists = (await must("debugfs", ["-R", "stat /upper", disk])).includes("Inode");
  await must("debugfs", ["-w", "-f", "-", disk], {
    input: `${exists ? "" : "mkdir /upper\n"}cd /upper\n${commands.join("")}`,
  });
}
