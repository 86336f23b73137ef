import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { replaceFile } from "../os/staging.js";
import type { Home } from "../msb/home.js";
import type { Image } from "./cache.js";

const SECTOR = 512;
const SECTORS_PER_EXTENT = 4_194_304;
const [HEADS, SECTORS_PER_TRACK] = [16, 63];

/**
 * The text that chains an image's files into one disk. In a cache it holds absolute paths, as msb's own does.
 * In an archive they are relative: msb installs that text as it is, and it must not tell where the sender's home was.
 */
export function vmdkFor(home: Home, image: Image, place: "cache" | "archive" = "cache"): string {
  const extents: string[] = [];
  let total = 0;
  for (const file of image.objects) {
    const real = realpathSync(join(home.cache, file));
    const path = place === "cache" ? real : `../${file}`;
    const sectors = Math.ceil(statSync(real).size / SECTOR);
    for (let start = 0; start < sectors; start += SECTORS_PER_EXTENT) {
      extents.push(`RW ${Math.min(SECTORS_PER_EXTENT, sectors - start)} FLAT "${path}" ${start}`);
    }
    total += sectors;
  }
  return `# Disk DescriptorFile
version=1
CID=fffffffe
parentCID=ffffffff
createType="twoGbMaxExtentFlat"

# Extent description
${extents.join("\n")}

# The Disk Data Base
#DDB
ddb.virtualHWVersion = "4"
ddb.geometry.cylinders = "${Math.ceil(total / (HEADS * SECTORS_PER_TRACK))}"
ddb.geometry.heads = "${HEADS}"
ddb.geometry.sectors = "${SECTORS_PER_TRACK}"
ddb.adapterType = "ide"
`;
}

/** Whether the cache's VMDK leads to the image's files, by whichever paths. After a home has moved, it does not. */
export function hasRightVmdk(home: Home, image: Image): boolean {
  const path = join(home.cache, image.vmdk);
  // An image without layers has nothing to chain.
  if (!existsSync(path)) return image.objects.length === 1;
  const extentsOf = (text: string): string =>
    [...text.matchAll(/^RW (\d+) FLAT "(.*)" (\d+)$/gm)]
      .map(([, sectors, named = "", start]) => {
        const file = resolve(realpathSync(dirname(path)), named);
        return `${sectors} ${existsSync(file) ? realpathSync(file) : ""} ${start}`;
      })
      .join("\n");
  return extentsOf(readFileSync(path, "utf8")) === extentsOf(vmdkFor(home, image));
}

export async function mendVmdk(home: Home, image: Image): Promise<void> {
  if (!hasRightVmdk(home, image)) await replaceFile(join(home.cache, image.vmdk), vmdkFor(home, image));
}
