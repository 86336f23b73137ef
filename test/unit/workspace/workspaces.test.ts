import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openDatabase } from "../../../src/os/sqlite.js";
import { MIGRATIONS, transact } from "../../../src/workspace/database.js";
import { checkRecipe } from "../../../src/workspace/recipe.js";
import {
  InvalidWorkspaceError,
  StaleRevisionError,
  StateError,
  Workspace,
  WorkspaceNameTakenError,
  WorkspaceNotFoundError,
} from "../../../src/sdk/index.js";
import { currentHome, fixture, tempDir } from "../../support/home.js";
import { BIN, cli, cliJson } from "../../support/process.js";

vi.mock("../../../src/os/sqlite.js", { spy: true });

const API = { provider: "github", repo: "acme/api" };
const recipe = (change = {}) => ({ name: "api", repos: [API], ...change });
const url = (repo) => recipe({ repos: [{ provider: "git", repo }] });
const databaseFile = () => join(currentHome(), "msbsnap/workspaces.db");

/** One Workspace, `api`, with a recorded snapshot, as the first release stored it. */
function installFixture() {
  mkdirSync(dirname(databaseFile()));
  copyFileSync(fixture("workspaces-1.db"), databaseFile());
}

describe("recipes", () => {
  test("are normalised, stored privately, and found by name or id", async () => {
    expect(await Workspace.list()).toEqual([]);
    expect(existsSync(databaseFile())).toBe(false);
    const repos = [{ provider: " GitHub", repo: " acme/Web.git ", ref: "" }];
    const web = await Workspace.create({ name: " Web ", repos, setupScript: "\uFEFFa\r\nb\r\n" });
    expect(web).toMatchObject({ name: "web", revision: 1, setupScript: "a\nb\n", snapshot: null });
    expect(web.repos).toEqual([{ provider: "github", repo: "acme/Web", ref: null, checkoutPath: "repos/Web" }]);
    const api = await Workspace.create(recipe());
    expect([await Workspace.get("WEB"), await Workspace.get(web.id)]).toEqual([web, web]);
    expect(await Workspace.list()).toEqual([api, web]);
    expect(statSync(databaseFile()).mode & 0o777).toBe(0o600);
    expect(await Workspace.remove("web")).toEqual(web);
    await expect(Workspace.get("web")).rejects.toThrow(WorkspaceNotFoundError);
  });

  test.each([
    ["https://example.com/a/b.git", "b"],
    ["ssh://git@example.com:2222/a/b/", "b"],
    ["git@example.com:b.git", "b"],
    ["file:///srv/b/.git", "b"],
    ["/srv/my café", "my café"],
  ])("%s is checked out in repos/%s", (repo, name) => {
    expect(checkRecipe(url(repo)).repos[0].checkoutPath).toBe(`repos/${name}`);
  });

  test.each([
    [null, "Expected Object"],
    [recipe({ name: "1st" }), "expected a letter"],
    [recipe({ name: "abcdef12-0000-4000-8000-000000000000" }), "form of an id"],
    [recipe({ vcpus: 2 }), 'unknown key "vcpus"'],
    [recipe({ repos: [] }), "at least one"],
    [recipe({ repos: Array.from({ length: 33 }, (_, n) => ({ ...API, repo: `a/b${n}` })) }), "at most 32"],
    [recipe({ repos: [API, { provider: "gitlab", repo: "x/y/API" }] }), "checked out in repos/api"],
    [recipe({ repos: [{ ...API, provider: "svn" }] }), '"repos.0.provider"'],
    [recipe({ repos: [{ ...API, repo: "acme/.." }] }), "expected owner/name"],
    [recipe({ repos: [{ ...API, ref: "--upload-pack=x" }] }), "expected a branch"],
    [recipe({ setupScript: "é".repeat(32769) }), "64 KiB"],
    [url("relative/path"), "absolute path"],
    [url("--upload-pack=x:y"), "absolute path"],
    [url("ext::sh -c true"), "absolute path"],
    [url("/srv/.."), "repository's name"],
  ])("bad recipe %# is refused", async (bad, message) => {
    const error = await Workspace.create(bad).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(InvalidWorkspaceError);
    expect(error.message).toContain(message);
    expect(await Workspace.list()).toEqual([]);
  });

  test.each([
    "https://me:s3cret@example.com/a",
    "https://s3cret@example.com/a",
    "HTTPS://s3cret@example.com/a",
    "https://example.com/a?token=s3cret/a",
    "ssh://me:s3cret@example.com/a",
    "me:s3cret@example.com:a",
  ])("%s is refused without being repeated", async (repo) => {
    const error = await Workspace.create(url(repo)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(InvalidWorkspaceError);
    expect(error.message).not.toContain("s3cret");
  });

  test("any URL is refused, or is checked out directly under repos/ and survives a round trip", () => {
    const pieces = fc.array(fc.constantFrom("/", "..", ".", ".git", "a", ":", "@", " ", "file://", "https://h", "\n"));
    const property = fc.property(pieces, (parts) => {
      let checked;
      try {
        checked = checkRecipe(url(parts.join("")));
      } catch (error) {
        return void expect(error).toBeInstanceOf(InvalidWorkspaceError);
      }
      expect(dirname(join("/", checked.repos[0].checkoutPath))).toBe("/repos");
      expect(checkRecipe(checked)).toEqual(checked);
    });
    fc.assert(property, { seed: 8, numRuns: 3000 });
  });

  test("a taken name and a stale revision change nothing", async () => {
    const before = [await Workspace.create(recipe()), await Workspace.create(recipe({ name: "web" }))];
    await expect(Workspace.create(recipe({ name: "API" }))).rejects.toThrow(WorkspaceNameTakenError);
    await expect(Workspace.update("web", recipe())).rejects.toThrow(WorkspaceNameTakenError);
    await expect(Workspace.update("api", recipe(), { revision: 2 })).rejects.toThrow(StaleRevisionError);
    await expect(Workspace.remove("api", { revision: 0 })).rejects.toThrow(StaleRevisionError);
    expect(await Workspace.list()).toEqual(before);
  });

  test("of several processes that edit one revision, one wins", async () => {
    const { id } = await Workspace.create(recipe());
    const edits = ["a", "b", "c", "d"].map((name) => cli(["workspace", "edit", id, "--name", name, "--revision", "1"]));
    expect((await Promise.all(edits)).map(({ status }) => status).toSorted()).toEqual([0, 1, 1, 1]);
    expect((await Workspace.get(id)).revision).toBe(2);
  });

  test.each([
    [{ name: "renamed" }, true],
    [{ setupScript: "other" }, false],
    [{ repos: [{ ...API, ref: "v2" }] }, false],
  ])("after the edit %j, keeping the recorded snapshot is %s", async (change, kept) => {
    installFixture();
    const { id, name, repos, setupScript, snapshot } = await Workspace.get("api");
    expect(snapshot).toMatchObject({ buildDurationMs: 1234 });
    await Workspace.update(id, { name, repos, setupScript, ...change }, { revision: 1 });
    expect(await Workspace.get(id)).toMatchObject({ revision: 2, snapshot: kept ? snapshot : null });
  });
});

describe("the database", () => {
  const version = (database) => database.prepare("PRAGMA user_version").pluck().get();

  test("is migrated once, keeping its rows, and is then refused by this release", async () => {
    installFixture();
    const later = [...MIGRATIONS, "ALTER TABLE workspace ADD COLUMN cpus INTEGER DEFAULT 2"];
    const read = (database) => [version(database), database.prepare("SELECT name, cpus FROM workspace").all()];
    for (let time = 0; time < 2; time++) {
      expect(await transact(databaseFile(), read, later)).toEqual([later.length, [{ name: "api", cpus: 2 }]]);
    }
    await expect(Workspace.list()).rejects.toThrow("from a later msbsnap");
  });

  test("is left as it was by a migration that fails", async () => {
    installFixture();
    const before = readFileSync(databaseFile());
    const failing = [...MIGRATIONS, "DELETE FROM workspace", "NONSENSE"];
    await expect(transact(databaseFile(), version, failing)).rejects.toThrow("syntax error");
    expect(readFileSync(databaseFile()).equals(before)).toBe(true);
  });

  test("is reported and kept when damaged", async () => {
    installFixture();
    writeFileSync(databaseFile(), "not a database ".repeat(100));
    await expect(Workspace.create(recipe())).rejects.toThrow(StateError);
    expect(readFileSync(databaseFile(), "utf8")).toBe("not a database ".repeat(100));
  });

  test("is waited for without blocking the event loop", async () => {
    installFixture();
    const other = openDatabase(databaseFile());
    other.exec("BEGIN EXCLUSIVE");
    // SQLite's own wait holds the thread. Each connection is asked how long it would do that.
    const waits: unknown[] = [];
    const { openDatabase: open } = await vi.importActual("../../../src/os/sqlite.js");
    vi.mocked(openDatabase).mockImplementation((...args) => {
      const database = open(...args);
      const close = database.close.bind(database);
      database.close = () => (waits.push(database.prepare("PRAGMA busy_timeout").pluck().get()), close());
      return database;
    });
    onTestFinished(() => void vi.mocked(openDatabase).mockImplementation(open));
    const listed = Workspace.list();
    // This goes on only if the event loop turns between attempts, and while the other still has its lock.
    await vi.waitUntil(() => waits.length >= 2, { timeout: 20_000 });
    expect(new Set(waits)).toEqual(new Set([0]));
    other.close();
    expect(await listed).toHaveLength(1);
  });
});

/** Whether the process's event loop is watching its standard input. */
const readsStdin = (pid: number) => spawnSync("grep", ["-rqsE", "^tfd: +0 ", `/proc/${pid}/fdinfo`]).status === 0;

describe("the commands", () => {
  const workspace = (...args) => cli(["workspace", ...args]);

  test.each([
    ["edit", "api"],
    ["add", "other", "--repo", "/a/b"],
  ])("%s stores nothing of a script that a signal cut short", async (...args) => {
    const before = await Workspace.create(recipe());
    const child = spawn(process.execPath, [BIN, "workspace", ...args, "--setup-script", "-"]);
    child.stdin.on("error", () => {});
    child.stdin.write("echo hal");
    await vi.waitUntil(() => readsStdin(child.pid), { timeout: 20_000 });
    child.kill("SIGINT");
    child.stdin.end();
    expect(await once(child, "exit")).toEqual([null, "SIGINT"]);
    expect(await Workspace.list()).toEqual([before]);
  });

  test("add, list, show, edit and remove", async () => {
    const cwd = tempDir();
    const repos = ["github:acme/api#v1", "gitlab:a/b/c", "./local", "git@example.com:x/y.git"];
    const args = ["workspace", "add", "api", ...repos.flatMap((repo) => ["--repo", repo]), "--setup-script", "-"];
    expect((await cliJson(args, { cwd, input: "echo \x1b[2J\r\n" })).repos).toMatchObject([
      { provider: "github", repo: "acme/api", ref: "v1" },
      { provider: "gitlab", repo: "a/b/c" },
      { provider: "git", repo: join(cwd, "local") },
      { provider: "git", repo: "git@example.com:x/y.git" },
    ]);
    expect((await workspace("ls")).stdout).toMatch(/\napi +- +- +github:acme\/api#v1, gitlab:a\/b\/c, /);
    expect((await workspace("show", "api")).stdout).toMatch(/not built\n\nSetup script:\n {2}echo \\u001b\[2J\n$/);
    expect(await cliJson(["workspace", "edit", "api", "--name", "b"])).toMatchObject({ setupScript: "echo \x1b[2J\n" });
    const edited = await cliJson(["workspace", "edit", "b", "--no-setup-script", "--repo", "/x"]);
    expect(edited).toMatchObject({ name: "b", setupScript: null, repos: [{ repo: "/x" }], revision: 3 });
    expect((await workspace("rm", "b")).status).toBe(0);
    expect(await cliJson(["workspace", "list"])).toEqual([]);
  });

  test("give 2 for bad input and 3 for what is absent", async () => {
    const script = join(tempDir(), "setup.sh");
    writeFileSync(script, Buffer.from("\uFEFFmake", "utf16le"));
    const add = (...args) => workspace("add", "a", "--repo", "/a", ...args);
    const results = await Promise.all([
      workspace("add", "a"),
      workspace("edit", "a"),
      add("--setup-script", script),
      add("--setup-script", "/dev/zero"),
      add("--setup-script", `${script}.absent`),
      workspace("show", "a"),
    ]);
    expect(results.map(({ status }) => status)).toEqual([2, 2, 2, 2, 3, 3]);
  });
});

test.each([
  [{ name: "9" }, "name", /^expected a letter/],
  [{ repos: [] }, "repos", /^a Workspace needs/],
  [
    {
      repos: [
        { provider: "git", repo: "/a" },
        { provider: "git", repo: "/b", ref: "a b" },
      ],
    },
    "repos.1.ref",
    /^expected a branch/,
  ],
  [{ repos: [{ provider: "github" }] }, "repos.0.repo", /^it is missing/],
  [{ script: "" }, "script", /no such field/],
])("an error about %j carries its field", async (change, field, reason) => {
  const recipe = { name: "w", repos: [{ provider: "git", repo: "/a" }], ...change };
  await expect(Workspace.create(recipe)).rejects.toMatchObject({ field, reason: expect.stringMatching(reason) });
});
