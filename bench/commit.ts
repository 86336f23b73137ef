// A snapshot as an OCI image, against the least that root could do for one layer: mount the disk, tar it and hash that.
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { copyRealFiles, fillDisk, homeWithSandbox, MB, mounted, SYSTEM_FILES } from "./disks.js";
import { compare, measure, OURS, ours, type Samples, shell, warm } from "./measure.js";

const WITH_TAR = `tar --xattrs --sort=name -C "$1/upper" -cf - . | tee "$2" | openssl sha256 && sync "$2"`;

export async function commits(folder: string, rounds: number) {
  const { home, disk } = await homeWithSandbox(folder, {});
  fillDisk(disk, (root) => copyRealFiles(root, SYSTEM_FILES, 600 * MB));
  measure(ours("create", "s", "--from", "box"), home);
  const archive = join(folder, "image.tar");
  const writing = (command: string[]) => () => {
    rmSync(archive, { force: true });
    return { ...measure(command, home), bytes: statSync(archive).size };
  };
  const samples: Samples = {};
  warm(join(home, "snapshots"));
  mounted(disk, (root) => {
    measure(shell(WITH_TAR, root, archive));
    compare(samples, "commit", rounds, {
      [OURS]: writing(ours("commit", "s", archive)),
      "tar and SHA-256 of the mounted disk": writing(shell(WITH_TAR, root, archive)),
    });
  });
  return samples;
}
