// Environments as `ensure` builds them: each twice, on fresh sandbox disks, the second time with a few packages updated.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, tempDir } from "../test/support/home.js";
import { fillDisk, homeWithSandbox } from "./disks.js";
import { measure, ours } from "./measure.js";

export const BUILDS = ["first", "rebuild"] as const;
export type Build = (typeof BUILDS)[number];
type Install = (root: string, build: Build) => void;

const run = (command: string, args: string[], cwd?: string) =>
  execFileSync(command, args, { cwd, encoding: "utf8", maxBuffer: 1 << 28, stdio: ["ignore", "pipe", "inherit"] });
const words = (text: string) => text.trim().split(/\s+/);

const NPM_STEADY = words(`next@14.2.5 react@18.3.1 react-dom@18.3.1 typescript@5.5.4 jest@29.7.0 webpack@5.93.0
  rxjs@7.8.1 date-fns@3.6.0 aws-sdk@2.1664.0`);
const NPM_UPDATED = {
  first: words("eslint@8.56.0 prettier@3.2.5 esbuild@0.21.5"),
  rebuild: words("eslint@8.57.0 prettier@3.3.3 esbuild@0.23.0"),
};

const npm: Install = (root, build) => {
  const app = join(root, "app");
  mkdirSync(app);
  writeFileSync(join(app, "package.json"), "{}");
  const flags = words("--ignore-scripts --no-audit --no-fund --prefer-offline --loglevel=error");
  run("npm", ["install", ...flags, ...NPM_STEADY, ...NPM_UPDATED[build]], app);
};

const DEBIAN = words("build-essential cmake git curl python3-dev postgresql-client openssh-client vim gdb");
const DEBIAN_UPDATED = 3;

/** The first build has the older version of a few packages that the release and its security archive both offer. */
const debian: Install = (root, build) => {
  const plan = run("apt-get", [
    "-s",
    "-o",
    "Dir::State::status=/dev/null",
    "--no-install-recommends",
    "install",
    ...DEBIAN,
  ]);
  const names = [...plan.matchAll(/^Inst (\S+)/gm)].map(([, name]) => name);
  const offers = [...run("apt-cache", ["madison", ...names]).matchAll(/^ *(\S+) \| +(\S+) \|.*Packages$/gm)];
  const older = names.flatMap((name) => {
    const [, previous] = new Set(offers.filter((offer) => offer[1] === name).map((offer) => offer[2]));
    return previous ? [[name, `${name}=${previous}`] as const] : [];
  });
  if (older.length < DEBIAN_UPDATED) throw new Error("Too few packages have two versions. Run `apt-get update`.");
  const step = Math.floor(older.length / DEBIAN_UPDATED);
  const held = new Map(build === "first" ? Array.from({ length: DEBIAN_UPDATED }, (_, at) => older[at * step]) : []);
  if (held.size > 0) console.error(`  updated later: ${[...held.values()].join(", ")}`);
  const downloads = tempDir();
  const wanted = names.map((name) => held.get(name) ?? name);
  run("apt-get", ["-qq", "-o", "APT::Sandbox::User=root", "download", ...wanted], downloads);
  for (const file of readdirSync(downloads).toSorted()) run("dpkg-deb", ["-x", join(downloads, file), root]);
};

/** The first build has the release before the newest of each updated package. */
const fromCondaForge =
  (steady: string[], updated: string[]): Install =>
  (root, build) => {
    const flags = words("--yes --json --always-copy --override-channels --channel conda-forge");
    // Files hold the prefix, which is the same in every sandbox.
    const create = ["create", ...flags, "--prefix", join(root, "opt/env"), "--relocate-prefix", "/opt/env", ...steady];
    const newest = JSON.parse(run("micromamba", [...create, ...updated, "--dry-run"])).actions.LINK;
    const before = (name: string) => `${name}<${newest.find((each) => each.name === name).version}`;
    run("micromamba", [...create, ...(build === "first" ? updated.map(before) : updated)]);
  };

const conda = fromCondaForge(
  words("python=3.12 numpy scipy pandas matplotlib-base"),
  words("requests sqlalchemy pillow"),
);
const rust = fromCondaForge(words("rust cmake"), words("ripgrep just jq"));

export const ENVIRONMENTS = { npm, debian, conda, rust };
export type Kind = keyof typeof ENVIRONMENTS;

export interface Environment {
  /** Kept between runs. */
  folder: string;
  /** It has the snapshots `first` and `rebuild`. */
  home: string;
  disk: (build: Build) => string;
}

/** The first call needs the network and some minutes. */
export async function environment(kind: Kind): Promise<Environment> {
  const folder = join(ROOT, ".cache/bench/environments", kind);
  const home = join(folder, "home");
  if (!existsSync(home)) {
    mkdirSync(folder, { recursive: true });
    const unfinished = join(folder, "unfinished");
    rmSync(unfinished, { recursive: true, force: true });
    for (const build of BUILDS) {
      console.error(`  building ${kind}: ${build}`);
      const sandbox = await homeWithSandbox(tempDir(), { flags: ["--root-disk", "4G"] });
      fillDisk(sandbox.disk, (root) => ENVIRONMENTS[kind](root, build));
      const archive = join(tempDir(), "snapshot.tar");
      measure(ours("create", build, "--from", "box"), sandbox.home);
      measure(ours("save", build, archive, "--with-image"), sandbox.home);
      measure(ours("load", archive), unfinished);
    }
    renameSync(unfinished, home);
  }
  return { folder, home, disk: (build) => join(home, "snapshots", build, "upper.ext4") };
}
