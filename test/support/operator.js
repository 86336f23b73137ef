// Runs one SDK operation for each message, so that a tracer can be attached to a process that has already started.
import { pruneSnapshots, pull, push, shareCallingThread, Snapshot } from "../../dist/index.js";

const operations = {
  create({ name, disk, image, destDir, force }) {
    const builder = Snapshot.builder(name).fromDisk(disk, image).recordIntegrity();
    if (destDir) builder.destDir(destDir);
    return (force ? builder.force() : builder).create();
  },
  createLayered: ({ name, sandbox, parent }) =>
    Snapshot.builder(name).fromSandbox(sandbox).msb("0.7").parent(parent).layered().recordIntegrity().create(),
  createArchive: ({ name, sandbox, archive }) =>
    Snapshot.builder(name).fromSandbox(sandbox).recordIntegrity().force().createArchive(archive),
  save: ({ name, archive }) => Snapshot.save(name, archive),
  load: ({ archive, force }) => Snapshot.load(archive, undefined, { force }),
  remove: ({ name }) => Snapshot.remove(name),
  prune: ({ keepLast }) => pruneSnapshots({ keepLast }),
  push: ({ name, remote }) => push(name, remote),
  pull: ({ name, remote }) => pull(remote, name),
  verify: async ({ name }) => (await Snapshot.open(name)).verify(),
  list: () => Snapshot.list(),
};

shareCallingThread();
process.on("message", async ({ home, operation, ...settings }) => {
  process.env.MSB_HOME = home;
  try {
    const result = await operations[operation](settings);
    process.send({ code: "done", digest: result?.digest, notes: result?.notes ?? result?.toJSON?.().notes });
  } catch (error) {
    process.send({ code: error.code, message: error.stack });
  }
});
