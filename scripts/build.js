// Bundles the package into dist/. A few large files load several times faster than many small ones.
// `dependencies` stay outside the bundle; the small libraries in `devDependencies` go into it.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as esbuild from "esbuild";
import * as rolldown from "rolldown";

process.chdir(join(import.meta.dirname, ".."));
rmSync("dist", { recursive: true, force: true });

const { dependencies, optionalDependencies, peerDependencies } = readPackage(".");
const external = Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies });

/** In parts, so that a program loads only the operations that it uses. */
async function bundleSdk() {
  const { output } = await rolldown.build({
    input: { index: "src/sdk/entry.ts" },
    external: external.map((name) => new RegExp(`^${name}(/|$)`)),
    platform: "node",
    resolve: { mainFields: ["module", "main"] },
    transform: { target: "node20.19" },
    output: { dir: "dist", format: "esm", comments: false, keepNames: true },
  });
  return output.flatMap((chunk) => chunk.moduleIds ?? []);
}

/** One script, whose modules still run only when they are first imported. It starts sooner without the ES module loader. */
async function bundleScript(entry, outfile, { define, ...options } = {}) {
  const { metafile } = await esbuild.build({
    entryPoints: [entry],
    outfile,
    external,
    platform: "node",
    target: "node20.19",
    mainFields: ["module", "main"],
    supported: { "dynamic-import": false },
    define: { "import.meta.filename": "__filename", "import.meta.dirname": "__dirname", ...define },
    bundle: true,
    legalComments: "none",
    minifyWhitespace: true,
    lineLimit: 160,
    metafile: true,
    ...options,
  });
  return Object.entries(metafile.outputs[outfile].inputs).flatMap(([path, used]) => (used.bytesInOutput ? path : []));
}

/** commander loads child_process, and with it all of networking, for a feature that is not used here. */
const withoutChildProcess = {
  name: "without-child-process",
  setup(build) {
    build.onResolve({ filter: /^node:child_process$/ }, ({ importer, path }) =>
      importer.includes("/node_modules/commander/") ? { path, namespace: "unused" } : null,
    );
    build.onLoad({ filter: /./, namespace: "unused" }, () => ({ loader: "empty", contents: "" }));
  },
};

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
  bundleSdk(),
  bundleScript("src/cli/main.ts", "dist/cli.cjs", {
    banner: { js: "(function (require, __filename, __dirname) {" },
    footer: { js: "})" },
    plugins: [withoutChildProcess],
    define: { IS_CLI: "true" },
  }),
  bundleScript("src/worker.ts", "dist/worker.cjs"),
  bundleScript("src/msb/snapshot-index/child.ts", "dist/index-writer.cjs"),
  // koffi's package has an install script, for which pnpm fails an install. Its binaries are packages that have none.
  bundleScript("node_modules/koffi/index.cjs", "dist/koffi.cjs", { external: ["@koromix/*"] }),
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
