// What every storage must do.
import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { withStorage } from "../../src/remote/storage/open.js";
import type { Storage } from "../../src/remote/storage/storage.js";
import { blobOf } from "./registry.js";

export const using = <Result>(remote: string, work: (storage: Storage) => Promise<Result>) =>
  withStorage(remote, undefined, work);

export async function listed(storage: Storage, prefix: string) {
  const objects = [];
  for await (const object of storage.list(prefix)) objects.push(object);
  return objects.toSorted((a, b) => (a.key < b.key ? -1 : 1));
}

export function testStorage(newRemote: () => string) {
  test("gives back a blob whole, by range and as a stream", () =>
    using(newRemote(), async (storage) => {
      const { key, bytes, size } = blobOf(randomBytes(300_000));
      expect([await storage.get(key, 9), await storage.getRange(key, 5, 9), await storage.stat(key)]).toEqual([
        null,
        null,
        null,
      ]);
      await storage.put(key, [bytes.subarray(0, 7), bytes.subarray(7)]);
      expect((await storage.get(key, Infinity)).equals(bytes)).toBe(true);
      expect(await storage.get(key, 10)).toEqual(bytes.subarray(0, 10));
      expect(await storage.getRange(key, 70_000, 99)).toEqual(bytes.subarray(70_000, 70_099));
      expect(await storage.getRange(key, size - 3, 99)).toEqual(bytes.subarray(-3));
      expect(await storage.getRange(key, size + 5, 99)).toHaveLength(0);
      const into = Buffer.alloc(size);
      expect(await storage.getRange(key, 7, size, into)).toHaveLength(size - 7);
      expect(into.subarray(0, -7).equals(bytes.subarray(7))).toBe(true);
      const chunks = [];
      for await (const chunk of storage.stream(key)) chunks.push(chunk);
      expect(Buffer.concat(chunks).equals(bytes)).toBe(true);
      expect(await storage.stat(key)).toMatchObject({ key, size });
    }));

  test("writes a record once, replaces it when told to, and deletes only it", () =>
    using(newRemote(), async (storage) => {
      const read = async (key: string) => (await storage.get(key, 1 << 20))?.toString();
      expect(await storage.putIfAbsent("names/a.json", "one")).toBe(true);
      expect(await storage.putIfAbsent("names/a.json", "two")).toBe(false);
      expect(await read("names/a.json")).toBe("one");
      const long = "three".repeat(20_000);
      for (const key of ["names/a.json", "names/b.json"]) await storage.put(key, long);
      await storage.delete("names/a.json");
      await storage.delete("names/a.json");
      expect([await read("names/a.json"), await read("names/b.json")]).toEqual([undefined, long]);
      expect(await listed(storage, "names/")).toMatchObject([{ key: "names/b.json" }]);
      expect(await storage.putIfAbsent("names/a.json", "four")).toBe(true);
    }));

  test("lists by any prefix, with sizes and its own times", () =>
    using(newRemote(), async (storage) => {
      expect(await listed(storage, "")).toEqual([]);
      const names = ["_records.ab1", "app", "group:é+ &", "n".repeat(200)].map((name) => `names/${name}.json`);
      const keys = ["layout.json", ...names, "records/ab1.json", "records/ac2.json"];
      for (const key of keys) await storage.put(key, key);
      const all = await listed(storage, "");
      expect(all).toMatchObject(keys.map((key) => ({ key, size: Buffer.byteLength(key) })));
      for (const { modifiedMs } of all)
        expect(storage.kind === "registry" ? modifiedMs === null : Math.abs(modifiedMs - Date.now()) < 6e5).toBe(true);
      expect((await listed(storage, "names/")).map(({ key }) => key)).toEqual(names);
      expect(await listed(storage, "records/ab")).toMatchObject([{ key: "records/ab1.json" }]);
    }));
}
