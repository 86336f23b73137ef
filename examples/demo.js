// The main job, in two temporary homes. It needs no msb, no KVM and no root.
import { spawnSync } from "node:child_process";
import { closeSync, mkdtempSync, openSync, readSync, rmSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");
const work = mkdtempSync(join(tmpdir(), "msbsnap-demo-"));

function msbsnap(home, args, expectedStatus = 0) {
  console.log(`${home}$ msbsnap ${args.join(" ")}`);
  const { status, stdout } = spawnSync(process.execPath, [join(root, "bin/msbsnap.js"), ...args], {
    cwd: work,
    env: { PATH: process.env.PATH, MSB_HOME: join(work, home) },
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
  });
  console.log(stdout);
  if (status !== expectedStatus) throw new Error(`The exit status was ${status}, not ${expectedStatus}`);
  return stdout.trim().split("\n");
}

function flipOneBit(path, offset) {
  const [fd, byte] = [openSync(path, "r+"), Buffer.alloc(1)];
  readSync(fd, byte, 0, 1, offset);
  writeSync(fd, Buffer.of(byte[0] ^ 1), 0, 1, offset);
  closeSync(fd);
}

try {
  console.log("# Load an archive that msb 0.6.18 made of a real guest.");
  const [, base] = msbsnap("laptop", ["load", join(root, "test/fixtures/0.6.18-clean.tar.zst")]);

  console.log("# Snapshot its disk as a child. With msb installed, this would be --from SANDBOX.");
  const image = "localhost/busybox:passwd@sha256:e8fb35d94dd68afb66a09952fc47c1f64ea6015d8517628b7fcd7bc361206ce5";
  const [digest] = msbsnap("laptop", [
    "create",
    "app",
    "--from-disk",
    join(base, "upper.ext4"),
    "--image",
    image,
    "--parent",
    "clean",
  ]);

  console.log(
    "# Carry both to another home, and check what arrived. The first archive had no image, so that is missing.",
  );
  msbsnap("laptop", ["save", "app", "app.tar.zst", "--with-parents"]);
  const [, arrived] = msbsnap("offline", ["load", "app.tar.zst"]);
  msbsnap("offline", ["tree"]);
  msbsnap("offline", ["verify", "app", "--expect", digest]);

  console.log("# Read the guest's files without booting it.");
  msbsnap("offline", ["files", "app", "/root"]);
  msbsnap("offline", ["cat", "app", "/root/hello.txt"]);

  console.log("# Flip one bit of its 4 GiB disk.");
  flipOneBit(join(arrived, "upper.ext4"), 1024);
  msbsnap("offline", ["verify", "app"], 4);
  console.log("# Caught, with exit status 4.");
} finally {
  rmSync(work, { recursive: true });
}
