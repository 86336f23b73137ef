// Runs the CLI's bundle from bytecode, since compiling it would be most of a short command's time. Node's own compile
// cache holds only a file's outermost code, and so saves less.
const { accessSync, constants, readFileSync, renameSync, rmSync, writeFileSync } = require("node:fs");
const { dirname, join } = require("node:path");
const { Script } = require("node:vm");

const bundle = join(__dirname, "../dist/cli.cjs");
// Beside the bundle, so that only those who can change the one can change the other.
const bytecode = `${bundle}.${process.version}-${process.arch}.bytecode`;

/** V8 compiles the source if it has no bytecode that it can use. */
function compile(cachedData) {
  return new Script(readFileSync(bundle, "utf8"), { filename: bundle, cachedData });
}

/** The first run under each Node saves the bytecode for the later ones. */
exports.load = () => {
  try {
    return compile(readFileSync(bytecode));
  } catch {
    return exports.precompile() ?? compile();
  }
};

exports.run = () => exports.load().runInThisContext()(require, bundle, dirname(bundle));

/** Null where the bytecode cannot be saved, as in a read-only install. */
exports.precompile = () => {
  try {
    accessSync(dirname(bundle), constants.W_OK);
    const { setFlagsFromString } = require("node:v8");
    setFlagsFromString("--no-lazy");
    const script = compile();
    // Bytecode is taken only under the flags that it was saved with.
    setFlagsFromString("--lazy");
    save(script.createCachedData());
    return script;
  } catch {
    return null;
  }
};

/** Whole or not at all, since V8 does not check what it is given. */
function save(bytes) {
  const partial = `${bytecode}.${Math.random()}`;
  try {
    writeFileSync(partial, bytes, { flag: "wx", flush: true });
    renameSync(partial, bytecode);
  } finally {
    rmSync(partial, { force: true });
  }
}
