// Runs the manual's examples as they are written, each page in a home that has what the page speaks of.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { metadataFile } from "../../src/image/cache.js";
import { API_KEY, TestCloud } from "../support/cloud.js";
import { makeDisk } from "../support/disks.js";
import { FAKE_IMAGE, useFakeBuilder } from "../support/fake-builder.js";
import { git, makeRepo, useGitConfig } from "../support/git.js";
import { currentHome, ROOT, tempDir } from "../support/home.js";
import { IMAGE, stoppedSandbox } from "../support/msb.js";
import { BIN, cliJson, must, run } from "../support/process.js";
import { BUCKET, S3_KEYS, startRedis, startS3 } from "../support/servers.js";

/** Commands that install or test the project, which CI runs for itself, and the example that test/vm boots. */
const RUN_ELSEWHERE = /^npm |npx vitest|Sandbox\.builder\("first"\)/m;

const read = (page: string) => readFileSync(join(ROOT, page), "utf8");
const blocksOf = (page: string) =>
  [...read(page).matchAll(/^```(sh|js|ts|json)\n(.*?)^```$/gms)].map(([, language, code]) => ({ language, code }));
const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
];

function newProject() {
  const project = tempDir();
  mkdirSync(join(project, "node_modules/.bin"), { recursive: true });
  symlinkSync(ROOT, join(project, "node_modules/msbsnap"));
  symlinkSync(BIN, join(project, "node_modules/.bin/msbsnap"));
  symlinkSync(join(ROOT, "test"), join(project, "test"));
  return project;
}

function tagImage(from: string, to: string) {
  copyFileSync(...[from, to].map((reference) => join(currentHome(), "cache", metadataFile(reference))));
}

async function sandboxes(project: string) {
  for (const name of ["builder", "worker"]) await stoppedSandbox(name, { [`${name}.txt`]: name });
  tagImage(IMAGE, "alpine:3.20");
  makeDisk(undefined, join(project, "disk.ext4"));
}

async function snapshots(project: string) {
  await sandboxes(project);
  const disk = join(currentHome(), "sandboxes/builder/upper.ext4");
  await must("debugfs", ["-w", "-f", "-", disk], { input: `cd /upper\nmkdir root\ncd root\nwrite ${BIN} notes.txt\n` });
  await cliJson(["create", "base", "--from", "builder"]);
  await cliJson(["create", "with-deps", "--from", "worker", "--parent", "base"]);
}

/** The builder is a stand-in here. test/vm builds in real ones. */
function profile(project: string) {
  useFakeBuilder();
  tagImage(FAKE_IMAGE, "node:22");
  writeFileSync(join(project, "msbsnap.json"), blocksOf("docs/profiles.md")[0].code);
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
}

/** Each prepares a page's home, and may give what stands in for the page's example addresses and keys. */
const SET_UPS: Record<string, (project: string) => unknown> = {
  "README.md": sandboxes,
  "docs/cli.md": sandboxes,
  "docs/sdk.md": sandboxes,
  "docs/ci.md": snapshots,
  "docs/contents.md": snapshots,
  "docs/compatibility.md": () => {},
  "docs/profiles.md": profile,
  "docs/workspaces.md": profile,
  "docs/dashboard.md": async (project) => (await snapshots(project), profile(project)),
  async "docs/cloud.md"() {
    const cloud = await TestCloud.start();
    cloud.addSandbox("my-sandbox");
    process.env.MSB_API_URL = cloud.url;
    onTestFinished(() => void delete process.env.MSB_API_URL);
    return { "your-key": API_KEY };
  },
  async "docs/remotes.md"(project) {
    await snapshots(project);
    profile(project);
    const [redis, s3] = await Promise.all([startRedis(), startS3()]);
    onTestFinished(async () => void (await Promise.all([redis.stop(), s3.stop()])));
    return {
      "/mnt/backup": tempDir(),
      "my-bucket": BUCKET,
      "http://localhost:8333": s3.endpoint,
      "my-key": S3_KEYS.accessKeyId,
      "my-secret": S3_KEYS.secretAccessKey,
      "redis://:my-password@redis.internal:6379": redis.url,
    };
  },
};

const runnable = (page: string) =>
  blocksOf(page).filter(({ language, code }) => language !== "json" && !RUN_ELSEWHERE.test(code));

test.each(PAGES.filter((page) => runnable(page).length > 0))("the examples of %s run", async (page) => {
  expect(SET_UPS).toHaveProperty([page]);
  const project = newProject();
  const standIns = Object.entries((await SET_UPS[page](project)) ?? {});
  const options = {
    cwd: project,
    env: { PATH: [join(project, "node_modules/.bin"), join(ROOT, "node_modules/.bin"), process.env.PATH].join(":") },
  };
  for (const block of runnable(page)) {
    const code = standIns.reduce((text, [example, real]) => text.replaceAll(example, real), block.code);
    if (block.language === "sh")
      await must("bash", ["-euo", "pipefail", "-c", `trap 'jobs -p | xargs -r kill' EXIT\n${code}`], options);
    else await must(process.execPath, ["--input-type=module", "-e", code], options);
  }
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
