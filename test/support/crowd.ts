import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

interface Options {
  prefix?: string;
  /** The number of an earlier one, for each that has a parent. */
  parentOf?: (index: number) => number | undefined;
}

/**
 * Fills a home with snapshots like the one at `model`, which has no parent and no label. Their disks are empty.
 * Those of 0.7 get a group each.
 */
export function addCrowd(home: string, model: string, count: number, { prefix = "s", parentOf }: Options = {}) {
  const text = readFileSync(join(model, "snapshot.json"), "utf8");
  const modelId = /snap_\w+/.exec(text)?.[0];
  const disk = modelId ? `layers/${/layer_[0-9a-f]+/.exec(text)?.[0]}.raw` : "upper.ext4";
  const { size } = statSync(join(model, disk));
  const sha256 = (content: string) => createHash("sha256").update(content).digest("hex");
  const identities: string[] = [];
  return Array.from({ length: count }, (_, index) => {
    const name = `${prefix}${index}`;
    const id = `snap_${sha256(name).slice(0, 32)}`;
    const path = join(home, "snapshots", name, modelId ? id : "");
    const own = modelId ? text.replace(modelId, id) : text.replace('"labels":{}', `"labels":{"n":"${name}"}`);
    const descriptor = own.replace(
      '"parent":null',
      `"parent":${JSON.stringify(identities[parentOf?.(index)] ?? null)}`,
    );
    identities.push(modelId ? id : `sha256:${sha256(descriptor)}`);
    mkdirSync(dirname(join(path, disk)), { recursive: true });
    writeFileSync(join(path, disk), "");
    truncateSync(join(path, disk), size);
    writeFileSync(join(path, "snapshot.json"), descriptor);
    if (!modelId) return path;
    writeFileSync(join(path, "../.group.lock"), "");
    writeFileSync(join(path, "../group.json"), JSON.stringify({ schema: "microsandbox.snapshot-group/1", head: id }));
    writeFileSync(
      join(path, "group-member.json"),
      JSON.stringify({ schema: "microsandbox.snapshot-group-member/1", name }),
    );
    return path;
  });
}
