// Runs the CLI's bundle from bytecode, since compiling it would be most of a short command's time. Each command has a
// file with just the functions that it ran. Node's own compile cache holds only a file's outermost code, and saves less.
const { accessSync, constants, readFileSync, renameSync, rmSync, writeFileSync } = require("node:fs");
const { dirname, join } = require("node:path");
const { Script } = require("node:vm");

const bundle = join(__dirname, "../dist/cli.cjs");
/** In a longer run, V8 drops the bytecode of the start, which is the part that is worth saving. */
const SHORT_RUN_SECONDS = 5;

/** V8 compiles the source if it has no bytecode that it can use. */
exports.load = (words) => {
  const command = /^[a-z_]{2,12}$/.test(words[0] ?? "") && !words.some((word) => /^(-h|--help)$/.test(word));
  // Beside the bundle, so that only those who can change the one can change the other.
  const bytecode = `${bundle}.${process.version}-${process.arch}.${command ? words[0] : "help"}.bytecode`;
  const cachedData = attempt(() => readFileSync(bytecode));
  const script = new Script(readFileSync(bundle, "utf8"), { filename: bundle, cachedData });
  // The first short run that succeeds saves it, unless the install is read-only. V8 refuses one saved under other flags.
  if (!cachedData || script.cachedDataRejected)
    process.once(
      "exit",
      (status) => status === 0 && process.uptime() < SHORT_RUN_SECONDS && attempt(() => save(script, bytecode)),
    );
  return script;
};

exports.run = () => exports.load(process.argv.slice(2)).runInThisContext()(require, bundle, dirname(bundle));

/** Whole or not at all, since V8 does not check what it is given. */
function save(script, bytecode) {
  accessSync(dirname(bundle), constants.W_OK);
  const partial = `${bytecode}.${Math.random()}`;
  try {
    writeFileSync(partial, script.createCachedData(), { flag: "wx", flush: true });
    renameSync(partial, bytecode);
  } finally {
    rmSync(partial, { force: true });
  }
}

function attempt(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}
