// Bundles the package into dist/. A few large files load several times faster than many small ones.
// `dependencies` stay outside the bundle; the small libraries in `devDependencies` go into it.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as esbuild from "esbuild";
import * as rolldown from "rolldown";

process.chdir(join(import.meta.dirname, ".."));
rmSync("dist", { recursive: true, force: true });

const { dependencies, peerDependencies } = readPackage(".");
const external = Object.keys({ ...dependencies, ...peerDependencies }).map((name) => new RegExp(`^${name}(/|$)`));

async function bundle(input, format, extension) {
  const { output } = await rolldown.build({
    input,
    external,
    platform: "node",
    resolve: { mainFields: ["module", "main"] },
    transform: { target: "node20.19" },
    output: {
      dir: "dist",
      format,
      entryFileNames: `[name].${extension}`,
      chunkFileNames: `[name]-[hash].${extension}`,
      dynamicImportInCjs: false,
      comments: false,
      keepNames: true,
      strict: true,
    },
  });
  return output.flatMap((chunk) => chunk.moduleIds ?? []);
}

async function bundleDashboard() {
  const { metafile } = await esbuild.build({
    entryPoints: ["index.html", "main.tsx", "style.css", "icon.svg"].map((name) => `src/web/dashboard/${name}`),
    outdir: "dist/dashboard",
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    format: "esm",
    minify: true,
    metafile: true,
  });
  return Object.keys(metafile.inputs);
}

const bundled = await Promise.all([
  bundle({ index: "src/sdk/index.ts" }, "esm", "js"),
  // A process or a thread starts sooner without the ES module loader.
  bundle({ cli: "src/cli/main.ts" }, "cjs", "cjs"),
  bundle({ worker: "src/worker.ts" }, "cjs", "cjs"),
  bundleDashboard(),
]);

const inputs = bundled.flat();
const libraries = new Set(inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", [...libraries].toSorted().map(licenceOf).join("\n\n"));

function readPackage(dir) {
  return JSON.parse(readFileSync(join(dir, "package.json"), "utf8"));
}

function licenceOf(dir) {
  const { name, version } = readPackage(dir);
  const file = readdirSync(dir).find((entry) => /^licen[cs]e/i.test(entry));
  return `== ${name} ${version} ==\n${readFileSync(join(dir, file), "utf8")}`;
}
