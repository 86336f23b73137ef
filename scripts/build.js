// Bundles the package into dist/. A few large files load several times faster than many small ones.
// `dependencies` stay outside the bundle; the small libraries in `devDependencies` go into it.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

process.chdir(join(import.meta.dirname, ".."));
rmSync("dist", { recursive: true, force: true });

const common = {
  bundle: true,
  platform: "node",
  target: "node20.19",
  mainFields: ["module", "main"],
  external: Object.keys({ ...readPackage(".").dependencies, ...readPackage(".").peerDependencies }),
  metafile: true,
  logLevel: "warning",
};

const results = await Promise.all([
  build({
    ...common,
    entryPoints: { index: "src/sdk/index.ts", cli: "src/cli/main.ts" },
    outdir: "dist",
    format: "esm",
    splitting: true,
    // Bundled CommonJS libraries call require() for Node's own modules.
    banner: { js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);' },
  }),
  // A thread starts sooner without the ES module loader.
  build({
    ...common,
    entryPoints: ["src/worker.ts"],
    outfile: "dist/worker.cjs",
    format: "cjs",
    define: { "import.meta.url": "__filename" },
  }),
  build({
    entryPoints: ["index.html", "main.tsx", "style.css", "icon.svg"].map((name) => `src/web/dashboard/${name}`),
    outdir: "dist/dashboard",
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    format: "esm",
    minify: true,
    metafile: true,
    logLevel: "warning",
  }),
]);

const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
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
