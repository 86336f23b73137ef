import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { tempDir } from "./home.js";
import { run } from "./process.js";

export const git = (folder: string, ...args: string[]) =>
  execFileSync("git", ["-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", ...args], {
    encoding: "utf8",
    env: { ...process.env, GIT_CONFIG_GLOBAL: "/dev/null" },
  }).trim();

/** Gives the new commit's id. */
export function commit(repo: string, files: Record<string, string>) {
  for (const [name, content] of Object.entries(files)) writeFileSync(join(repo, name), content);
  git(repo, "add", "--all");
  git(repo, "commit", "--quiet", "--message=change");
  return git(repo, "rev-parse", "HEAD");
}

export function makeRepo(name: string, files: Record<string, string>) {
  const repo = join(tempDir(), name);
  mkdirSync(repo);
  git(repo, "init", "--quiet", "--initial-branch=main");
  commit(repo, files);
  return repo;
}

/** Gives this test's user that git configuration, and no other. */
export function useGitConfig(text: string) {
  const file = join(tempDir(), "gitconfig");
  writeFileSync(file, text);
  vi.stubEnv("GIT_CONFIG_GLOBAL", file);
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Serves the folder above `repo` on loopback, to the user `me` with `password`, until the test ends. Gives host:port. */
export async function servePrivately(repo: string, password: string) {
  const server = createServer(async (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(`me:${password}`)}`) {
      return response.writeHead(401, { "www-authenticate": "Basic" }).end();
    }
    const url = new URL(request.url, "http://localhost");
    const { bytes } = await run("git", ["http-backend"], {
      input: Buffer.concat(await request.toArray()),
      env: {
        GIT_PROJECT_ROOT: dirname(repo),
        GIT_HTTP_EXPORT_ALL: "1",
        REQUEST_METHOD: request.method,
        PATH_INFO: url.pathname,
        QUERY_STRING: url.search.slice(1),
        CONTENT_TYPE: request.headers["content-type"],
      },
    });
    const [, type] = /Content-Type: (.*)\r/.exec(bytes.toString());
    response.writeHead(200, { "content-type": type }).end(bytes.subarray(bytes.indexOf("\r\n\r\n") + 4));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}
