import { expect, test } from "vitest";
import * as sdk from "../../../src/sdk/index.js";
import { makeDisk, makeSnapshot, PINNED_IMAGE, stateOf } from "../../support/disks.js";
import { currentHome, fixture, tempDir } from "../../support/home.js";

const { Snapshot, Workspace } = sdk;
const archive = fixture("0.6.18-clean.tar.zst");
const builder = () => Snapshot.builder("s").fromDisk(makeDisk(), PINNED_IMAGE);

const CALLS = {
  create: (options) => builder().force().create(options),
  list: (options) => Snapshot.list(options),
  remove: (options) => Snapshot.remove("s", options),
  "handle.remove": async (options) => (await Snapshot.get("s")).remove(options),
  removeSnapshots: (options) => sdk.removeSnapshots(["s"], options),
  save: (options) => Snapshot.save("s", `${currentHome()}/s.tar`, options),
  load: (options) => Snapshot.load(archive, undefined, options),
  verify: async (options) => (await Snapshot.open("s")).verify(options),
  checkSnapshot: (options) => sdk.checkSnapshot("s", options),
  checkStore: (options) => sdk.checkStore(options).next(),
  inspectSnapshot: (options) => sdk.inspectSnapshot("s", options),
  inspectFolder: (options) => sdk.inspectFolder(tempDir(), options),
  pruneSnapshots: (options) => sdk.pruneSnapshots(options),
  pinSnapshot: (options) => sdk.pinSnapshot("s", options),
  renameSnapshot: (options) => sdk.renameSnapshot("s", "t", options),
  listFiles: (options) => sdk.listFiles("s", "/", options),
  readFile: (options) => sdk.readFile("s", "/a", options),
  diffSnapshots: (options) => sdk.diffSnapshots("s", "s", options),
  push: (options) => sdk.push("s", `${currentHome()}/remote`, options),
  pull: (options) => sdk.pull(tempDir(), "s", options),
  ensure: (options) => sdk.ensure({ image: "alpine" }, options),
  profileStatus: (options) => sdk.profileStatus({ image: "alpine" }, options),
  readBuildLog: (options) => sdk.readBuildLog({ image: "alpine" }, options),
  "Workspace.update": (options) => Workspace.update("w", { name: "w", repos: [] }, options),
  "Workspace.remove": (options) => Workspace.remove("w", options),
};

test.each(Object.entries(CALLS))("%s rejects options that it does not know, and changes nothing", async (_, call) => {
  await makeSnapshot("s");
  const before = stateOf(currentHome());
  await expect(call({ dry_run: true })).rejects.toThrow('There is no option "dry_run"');
  for (const options of [null, true, "force", [], { signal: new AbortController() }, { onProgress: 1 }])
    await expect(call(options)).rejects.toThrow(sdk.InvalidArgumentError);
  expect(stateOf(currentHome())).toEqual(before);
});

test.each(
  Object.entries({
    'force: "false"': () => Snapshot.remove("s", { force: "false" }),
    "force(false)": () => builder().force(false).create(),
    "labels as a Map": () => sdk.pruneSnapshots({ keepLast: 0, force: true, labels: new Map([["a", "b"]]) }),
    "labels as pairs": () => sdk.pruneSnapshots({ keepLast: 0, force: true, labels: [["a", "b"]] }),
    "an unset label": () => sdk.pruneSnapshots({ keepLast: 0, force: true, labels: { a: undefined } }),
    "a duration as text": () => sdk.pruneSnapshots({ keepWithinMs: "14d", force: true }),
    "options in place of a folder": () => Snapshot.load(archive, { name: "t" }),
    "bytes in place of an archive": () => Snapshot.load(Buffer.from("x")),
    "a number as a sandbox": () => Snapshot.builder("t").fromSandbox(7).create(),
    "an empty folder name": () => builder().destDir("").create(),
    "no archive to write": () => Snapshot.save("s"),
    "one string as a list": () => sdk.removeSnapshots("s"),
  }),
)("%s is an invalid argument", async (_, call) => {
  await makeSnapshot("s");
  const before = stateOf(currentHome());
  await expect(call()).rejects.toThrow(sdk.InvalidArgumentError);
  expect(stateOf(currentHome())).toEqual(before);
});
