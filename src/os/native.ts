// Loads native code, all of which comes prebuilt: no package that msbsnap needs has an install script to run.
import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import type Koffi from "koffi";
import { BUILT } from "../built.js";
import { UnsupportedError } from "../errors.js";

export type Library = ReturnType<typeof Koffi.load>;

/** Where Homebrew and MacPorts put libraries. The system's loader does not look there. */
const MAC_FOLDERS = ["/usr/lib", "/opt/homebrew/lib", "/usr/local/lib", "/opt/local/lib"];

let koffi: typeof Koffi | undefined;

/** Runs `load`, which requires a package whose binary is in an optional dependency for each platform. */
export function loadPrebuilt<Module>(name: string, load: (require: NodeJS.Require) => Module): Module {
  try {
    return load(createRequire(import.meta.filename));
  } catch (cause) {
    checkCanOpen();
    throw new UnsupportedError(
      `The binary of ${name} for ${process.platform}-${process.arch} is missing or does not load`,
      "Install msbsnap again on this machine, with its optional dependencies.",
      { cause },
    );
  }
}

export function loadKoffi(): typeof Koffi {
  return (koffi ??= loadPrebuilt("koffi", (require) => require(`${BUILT}/koffi.cjs`) as typeof Koffi));
}

/** The C library that has `symbol`: the copy inside Node, or else the system's `lib<name>`. Null if there is neither. */
export function findLibrary(name: string, abi: number, symbol: string): Library | null {
  const { load } = loadKoffi();
  const files =
    process.platform === "darwin"
      ? MAC_FOLDERS.map((folder) => `${folder}/lib${name}.dylib`)
      : [`lib${name}.so.${abi}`];
  for (const file of [null, ...files]) {
    try {
      const library = load(file);
      library.symbol(symbol);
      return library;
    } catch {
      // The next place may have it.
    }
  }
  checkCanOpen();
  return null;
}

/** To a loader, running out of descriptors looks like a missing file. This throws the real cause. */
function checkCanOpen(): void {
  closeSync(openSync("/dev/null", "r"));
}
