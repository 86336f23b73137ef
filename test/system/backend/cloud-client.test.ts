import { createRequire } from "node:module";
import { afterEach, expect, test } from "vitest";
import { setDefaultBackend, Snapshot } from "../../../src/sdk/index.js";
import { API_KEY, TestCloud } from "../../support/cloud.js";
import { nativeModule } from "../../support/vm.js";

// msb 0.7.2's native module is a real client of the API. The server that our tests use has to satisfy it too.
const upstream = createRequire(import.meta.url)(nativeModule("0.7.2"));

afterEach(() => setDefaultBackend(null));

async function sharedCloud() {
  const cloud = await TestCloud.start();
  cloud.dialect = "0.7";
  cloud.addSandbox("box");
  upstream.setDefaultBackend("cloud", cloud.url, API_KEY);
  setDefaultBackend(cloud.choice);
  return cloud;
}

const facts = ({ digest, reference, referenceKind, sizeBytes, imageRef }) => ({
  digest,
  reference,
  referenceKind,
  sizeBytes: BigInt(sizeBytes),
  imageRef,
});

test("each client opens and removes what the other made, after the same create request", async () => {
  const cloud = await sharedCloud();
  for (const destDir of [undefined, "/vol"]) {
    const create = (builder) => {
      builder.fromSandbox("box").label("k", "v").force().recordIntegrity();
      return (destDir ? builder.destDir(destDir) : builder).create();
    };
    const lastPost = () => cloud.seen.findLast(({ method }) => method === "POST").body;

    const theirs = await create(new upstream.SnapshotBuilder("snap"));
    const theirRequest = lastPost();
    expect(facts(await Snapshot.open(theirs.reference))).toEqual(facts(theirs));
    await Snapshot.remove(theirs.reference);
    await expect(upstream.Snapshot.open(theirs.reference)).rejects.toThrow(/not.found/i);

    const ours = await create(Snapshot.builder("snap"));
    expect(lastPost()).toEqual(theirRequest);
    expect(facts(await upstream.Snapshot.open(ours.reference))).toEqual(facts(ours));
    await upstream.Snapshot.remove(ours.reference);
    await expect(Snapshot.open(ours.reference)).rejects.toMatchObject({ code: "snapshot_not_found" });
  }
});

test("both clients list and get with the same requests and results", async () => {
  const cloud = await sharedCloud();
  cloud.pageSize = 2;
  for (const name of ["a", "b", "c d"]) cloud.addSnapshot(name);
  const observe = async (client) => {
    cloud.seen = [];
    const listed = (await client.list()).toSorted((a, b) => a.name.localeCompare(b.name)).map(facts);
    return { listed, got: facts(await client.get("c d")), requests: cloud.requests };
  };
  const theirs = await observe(upstream.Snapshot);
  expect(theirs.listed).toHaveLength(3);
  expect(await observe(Snapshot)).toEqual(theirs);
});
