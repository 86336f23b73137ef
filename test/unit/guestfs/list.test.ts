import { expect, test } from "vitest";
import { listTree } from "../../../src/guestfs/list.js";
import { Guest } from "../../../src/guestfs/overlay/guest.js";
import { collect, guestDisk, guestOn, readerOf } from "../../support/ext4.js";

const disk = readerOf(guestDisk("clean"));
const listed = async (request: object, maxHeld?: number) =>
  (await collect(listTree(await guestOn(disk), { path: "/", depth: Infinity, ...request }, maxHeld))).flat();

test.each([1, 2, Infinity])("a listing of depth %d is the same however little of it is held", async (depth) => {
  const whole = await listed({ depth });
  expect(whole.length).toBeGreaterThan(3);
  for (const maxHeld of [0, 1, 3, whole.length - 1]) expect(await listed({ depth }, maxHeld)).toEqual(whole);
});

test("the largest are the first of the whole listing, sorted, and ties keep its order", async () => {
  const sorted = (await listed({})).toSorted((a, b) => b.allocatedBytes - a.allocatedBytes);
  for (let largest = 1; largest <= sorted.length + 1; largest++)
    expect(await listed({ largest })).toEqual(sorted.slice(0, largest));
});

test("a flat root has no overlay, even with a folder named upper", async () => {
  const guest = await Guest.open(disk, { flat: true, openImage: () => Promise.reject(new Error("it needs no image")) });
  const entries = (await collect(listTree(guest, { path: "/", depth: Infinity, withImage: true }))).flat();
  expect(entries.find(({ path }) => path === "/upper/etc/motd")).toMatchObject({ type: "character-device" });
});
