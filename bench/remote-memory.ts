// Peak memory with a very large snapshot, and with very many on a remote.
import { closeSync, openSync, rmSync, writeSync } from "node:fs";
import { randomFillSync } from "node:crypto";
import { join } from "node:path";
import { useHome } from "../test/support/home.js";
import { IMAGE } from "../test/support/msb.js";
import { MB } from "./disks.js";
import { measure, OURS, ours, record, type Samples } from "./measure.js";
import type { Settings } from "./workloads.js";

const [BLOCK, CHUNK] = [4096, 4 << 20];
const PINNED = `${IMAGE}@sha256:${"ab".repeat(32)}`;

/** No two blocks are alike, which is the worst case for a table of them. `noise` bytes of each do not compress. */
function writeDistinctBlocks(path: string, bytes: number, noise: number, flags = "w") {
  const [fd, chunk, random] = [openSync(path, flags), Buffer.alloc(CHUNK), Buffer.alloc((CHUNK / BLOCK) * noise)];
  for (let at = 0; at < bytes; at += CHUNK) {
    randomFillSync(random);
    for (let block = 0; block < CHUNK / BLOCK; block++)
      random.copy(chunk, block * BLOCK, block * noise, (block + 1) * noise);
    writeSync(fd, chunk, 0, CHUNK, at);
  }
  closeSync(fd);
}

function stepsInto(samples: Samples) {
  return (name: string, home: string, ...args: string[]) => record(samples, name, OURS, measure(ours(...args), home));
}

/** It needs 45 GB of free space. */
export async function largeSnapshot({ folder }: Settings): Promise<Samples> {
  const { Snapshot } = await import("msbsnap");
  const [home, receiver, disk, remote, delta] = ["home", "receiver", "disk", "remote", "delta.tar.zst"].map((name) =>
    join(folder, name),
  );
  useHome(home);
  writeDistinctBlocks(disk, 14_000 * MB, BLOCK / 4);
  await Snapshot.builder("first").fromDisk(disk, PINNED).recordIntegrity().create();
  writeDistinctBlocks(disk, 100 * MB, BLOCK / 4, "r+");
  await Snapshot.builder("next").fromDisk(disk, PINNED).recordIntegrity().create();
  rmSync(disk);

  const samples: Samples = {};
  const step = stepsInto(samples);
  step("push 14 GB", home, "push", "first", remote);
  step("push 100 MB more", home, "push", "next", remote);
  step("save --since", home, "save", "next", delta, "--since", "first");
  rmSync(home, { recursive: true });
  step("pull 14 GB", receiver, "pull", remote, "first");
  step("pull 100 MB more", receiver, "pull", remote, "next");
  measure(ours("remove", "next"), receiver);
  step("load the delta", receiver, "load", delta);
  step("verify the remote", receiver, "verify", "--remote", remote, "next");
  return samples;
}

export async function crowdedRemote({ folder }: Settings): Promise<Samples> {
  const { push, Snapshot } = await import("msbsnap");
  const [home, receiver, disk, remote] = ["home", "receiver", "disk", "remote"].map((name) => join(folder, name));
  useHome(home);
  const make = (name: string) => {
    writeDistinctBlocks(disk, 8 * MB, 32);
    return Snapshot.builder(name).fromDisk(disk, PINNED).recordIntegrity().create();
  };
  const samples: Samples = {};
  const step = stepsInto(samples);
  for (let count = 0; count <= 500; count++) {
    const name = `s${count}`;
    await make(name);
    if (count === 1 || count === 500) step(`push 8 MB beside ${count}`, home, "push", name, remote);
    else await push(name, remote);
    await Snapshot.remove(name);
  }
  step("pull one", receiver, "pull", remote, "s250");
  step("list", receiver, "list", "--remote", remote);
  step("remove one", receiver, "remove", "--remote", remote, "s250");
  step("prune to the last 400", receiver, "prune", "--remote", remote, "--keep-last", "400");
  return samples;
}
