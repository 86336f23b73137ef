// Runs the manual's examples as they are written, each page in a home that has what the page speaks of.
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { metadataFile } from "../../src/image/cache.js";
import { API_KEY, TestCloud } from "../support/cloud.js";
import { FAKE_IMAGE, useFakeBuilder, useFakeMsb07 } from "../support/fake-builder.js";
import { git, makeRepo, useGitConfig } from "../support/git.js";
import { currentHome, fixture, ROOT, tempDir } from "../support/home.js";
import { msb, type MsbVersion, stoppedSandbox } from "../support/msb.js";
import { BIN, cliJson, must, run } from "../support/process.js";
import { startRegistry } from "../support/registry.js";
import { newSandbox } from "../support/sandboxes.js";
import { BUCKET, freePorts, S3_KEYS, startRedis, startS3 } from "../support/servers.js";

/** Commands that install or test the project, which CI runs for itself, and those that boot a microVM, as test/vm does. */
const RUN_ELSEWHERE = /^npm |^msb create |Sandbox\.builder\("first"\)/m;

const read = (page: string) => readFileSync(join(ROOT, page), "utf8");
const blocksOf = (page: string) =>
  [...read(page).matchAll(/^```(sh|js|ts|json)\n(.*?)^```$/gms)].map(([, language, code]) => ({ language, code }));
const runnable = (page: string) =>
  blocksOf(page).filter(({ language, code }) => language !== "json" && !RUN_ELSEWHERE.test(code));
const PAGES = [
  "README.md",
  "CHANGELOG.md",
  ...readdirSync(join(ROOT, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
];

function newProject() {
  const project = tempDir();
  mkdirSync(join(project, "node_modules/.bin"), { recursive: true });
  symlinkSync(ROOT, join(project, "node_modules/msbsnap"));
  symlinkSync(BIN, join(project, "node_modules/.bin/msbsnap"));
  return project;
}

/** Prepares a page's home, and may give what stands in for the page's example addresses and keys. */
type SetUp = (version: MsbVersion, project: string) => Promise<Record<string, string> | void>;

async function sandboxes(version: MsbVersion) {
  for (const name of ["builder", "worker"]) {
    const disk = await (version === "0.7.2" ? newSandbox(name) : stoppedSandbox(name));
    const notes = join(tempDir(), "notes.txt");
    writeFileSync(notes, `hello from ${name}\n`);
    const input = `mkdir upper\ncd upper\nmkdir root\ncd root\nwrite ${notes} notes.txt\n`;
    await must("debugfs", ["-w", "-f", "-", disk], { input });
  }
}

/** The builder is a stand-in here. test/vm builds in real ones. */
async function profile(version: MsbVersion, project: string) {
  useFakeBuilder();
  if (version === "0.7.2") useFakeMsb07();
  copyFileSync(...[FAKE_IMAGE, "node:22"].map((image) => join(currentHome(), "cache", metadataFile(image))));
  writeFileSync(join(project, "msbsnap.json"), blocksOf(ENVIRONMENT)[0].code);
  const files = {
    "package.json": "{}",
    "package-lock.json": '{"lockfileVersion":3,"packages":{"":{}}}',
    Makefile: "all:\n",
  };
  const repo = makeRepo("repo", files);
  git(repo, "tag", "v2");
  const urls = ["github.com/acme/api", "github.com/acme/site", "gitlab.com/acme/tools/proto"];
  // Only local files, so that a URL which this misses fails here.
  useGitConfig(
    `[protocol]\nallow = never\n[protocol "file"]\nallow = always\n[url "file://${repo}"]\n${urls.map((url) => `insteadOf = https://${url}.git\n`).join("")}`,
  );
  onTestFinished(() => void delete process.env.MSB_PATH);
}

/** As a reader does them: in this order, in one home. The guide's other page needs the stand-in builder. */
const TASKS = ["first-snapshot", "air-gap", "ci", "backup", "team", "look-inside"].map((name) => `docs/${name}.md`);
const ENVIRONMENT = "docs/environment.md";

let s3: ReturnType<typeof startS3> | undefined;
afterAll(async () => (await s3)?.stop());

async function sandboxesAndRemotes(version: MsbVersion) {
  const [{ endpoint }, registry] = await Promise.all([(s3 ??= startS3()), startRegistry(), sandboxes(version)]);
  onTestFinished(registry.stop);
  return {
    "/media/usb": tempDir(),
    "/mnt/backup": tempDir(),
    "/srv": tempDir(),
    "sudo ": "",
    developers: String(process.getgid()),
    "my-bucket": `${BUCKET}/${version}`,
    "http://localhost:8333": endpoint,
    "my-key": S3_KEYS.accessKeyId,
    "my-secret": S3_KEYS.secretAccessKey,
    "registry.example.com": registry.host,
  };
}

async function fleet(version: MsbVersion, project: string) {
  await profile(version, project);
  const redis = await startRedis();
  onTestFinished(redis.stop);
  return { "/srv/snapshots": tempDir(), "redis://:my-password@redis.internal:6379": redis.url };
}

const OTHERS: Record<string, [MsbVersion, SetUp]> = {
  "README.md": ["0.7.2", sandboxes],
  "docs/cli.md": ["0.7.2", sandboxes],
  "docs/sdk.md": ["0.7.2", sandboxes],
  "docs/profiles.md": ["0.7.2", profile],
  "docs/workspaces.md": ["0.7.2", profile],
  "docs/dashboard.md": [
    "0.6.18",
    async (version, project) => {
      await sandboxes(version);
      await cliJson(["create", "base", "--from", "builder"]);
      await profile(version, project);
      const [port] = await freePorts(1);
      return { 7437: String(port), "msbsnap serve": `msbsnap serve --port ${port}` };
    },
  ],
  "docs/cloud.md": [
    "0.7.2",
    async () => {
      const cloud = await TestCloud.start();
      cloud.addSandbox("my-sandbox");
      return { "your-key": `${API_KEY} MSB_API_URL=${cloud.url}` };
    },
  ],
};

/** A block that begins with "# On" runs in a home of its own for that machine, whose msb is the other one. */
async function expectExamplesToRun(pages: string[], version: MsbVersion, setUp: SetUp) {
  const project = newProject();
  const standIns = Object.entries((await setUp(version, project)) ?? {});
  const PATH = [join(project, "node_modules/.bin"), process.env.PATH].join(":");
  const homes = new Map([["", currentHome()]]);
  for (const page of pages) expect(runnable(page), page).not.toEqual([]);
  for (const block of pages.flatMap(runnable)) {
    const [machine] = /^# On .*/.exec(block.code) ?? [""];
    if (!homes.has(machine)) {
      homes.set(machine, tempDir());
      await msb(["list"], version === "0.7.2" ? "0.6.18" : "0.7.2", { env: { MSB_HOME: homes.get(machine) } });
    }
    if (version === "0.6.18" && block.code.includes("--layered")) continue;
    const options = { cwd: project, env: { PATH, MSB_HOME: homes.get(machine) } };
    const code = standIns.reduce((text, [example, real]) => text.replaceAll(example, real), block.code);
    if (block.language === "sh")
      await must("bash", ["-euo", "pipefail", "-c", `trap 'jobs -p | xargs -r kill' EXIT\n${code}`], options);
    else await must(process.execPath, ["--input-type=module", "-e", code], options);
  }
}

describe.each(["0.6.18", "0.7.2"] as const)("beside msb %s", (version) => {
  test("the guide's tasks can be done one after another", () =>
    expectExamplesToRun(TASKS, version, sandboxesAndRemotes));
  test("an environment can be declared", () => expectExamplesToRun([ENVIRONMENT], version, fleet));
});

test.each(Object.keys(OTHERS))("the examples of %s run", (page) => expectExamplesToRun([page], ...OTHERS[page]));

test("no page's examples are left out", () => {
  const covered = [...TASKS, ENVIRONMENT, ...Object.keys(OTHERS)];
  expect(PAGES.filter((page) => runnable(page).length > 0 && !covered.includes(page))).toEqual([]);
});

test("every file of the project that a page names exists", () => {
  const paths = PAGES.flatMap((page) =>
    [...read(page).matchAll(/`((?:src|test|bench|examples|schema|scripts|\.ci)\/[\w./-]*)`/g)].map(([, path]) => path),
  );
  const fixtures = read("docs/format.md").matchAll(/(?<=^\|.*\| \d[^|]*\|[^|]*`)[\w.-]+(?=`)/gm);
  const named = [...paths.map((path) => join(ROOT, path)), ...[...fixtures].map(([name]) => fixture(name))];
  expect(named).toEqual(expect.arrayContaining([join(ROOT, "src/sdk/load.ts"), fixture("delta-v1.tar.zst")]));
  expect(named.filter((path) => !existsSync(path))).toEqual([]);
});

test("the SDK's page names every function that the package exports", async () => {
  const functions = Object.keys(await import("../../src/sdk/index.js")).filter((name) => /^[a-z]/.test(name));
  expect(functions.filter((name) => !new RegExp(`\`${name}\\b`).test(read("docs/sdk.md")))).toEqual([]);
});

test("every program in the manual type-checks", async () => {
  const project = newProject();
  const programs = PAGES.flatMap(blocksOf).filter(({ language }) => language === "js" || language === "ts");
  const files = programs.map(({ code }, index) => (writeFileSync(join(project, `${index}.mts`), code), `${index}.mts`));
  const compilerOptions = {
    strict: true,
    module: "nodenext",
    noEmit: true,
    skipLibCheck: true,
    types: ["node"],
    typeRoots: [join(ROOT, "node_modules/@types")],
    paths: {
      msbsnap: [join(ROOT, "src/sdk/index.ts")],
      microsandbox: [join(ROOT, ".cache/msb/0.6.18/node_modules/microsandbox/dist/index.d.ts")],
    },
  };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions, files }));
  const checked = await run(join(ROOT, "node_modules/.bin/tsc"), [], { cwd: project });
  expect(programs).not.toEqual([]);
  expect(checked).toMatchObject({ status: 0, stdout: "", stderr: "" });
});

test("every link between the pages leads somewhere", () => {
  const anchorsOf = (page: string) =>
    [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, file, anchor]) => {
      const anchors = anchorsOf(file ? join(dirname(page), file) : page);
      return anchor && !anchors.includes(anchor) ? `${page}: ${link}` : [];
    }),
  );
  expect(broken).toEqual([]);
});

test("the demo runs with nothing installed but the package", async () => {
  expect(await must(process.execPath, [join(ROOT, "examples/demo.js")])).toContain("Caught, with exit status 4");
});
