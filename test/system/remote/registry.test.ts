// The commands against Debian's docker-registry.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { diskOf, KiB, makeSnapshot, MiB, noise, sha256File } from "../../support/disks.js";
import { useHome } from "../../support/home.js";
import { BIN, cli, cliJson, must } from "../../support/process.js";
import { BASIC, startRegistry, useDockerConfig } from "../../support/registry.js";

const [shared, own] = [noise(2 * MiB), noise(MiB, "own")];
const diskWith = (...parts: Buffer[]) => ({ size: 8 * MiB, writes: [{ offset: 0, bytes: Buffer.concat(parts) }] });

async function registryFor(options: Parameters<typeof startRegistry>[0]) {
  const registry = await startRegistry(options);
  onTestFinished(registry.stop);
  return registry;
}

async function pulledHash(remote: string, name: string, env = {}) {
  useHome();
  await cliJson(["pull", remote, name], { env });
  return sha256File(diskOf(await cliJson(["inspect", name])));
}

test("a rebuild is small, one mirrored tag is a remote, and garbage collection frees only what was removed", async () => {
  const registry = await registryFor({});
  const [remote, mirror] = [registry.newRemote(), registry.newRemote()];
  await makeSnapshot("first", diskWith(shared));
  await makeSnapshot("other", diskWith(own));
  const expected = sha256File(diskOf(await makeSnapshot("rebuild", diskWith(noise(8 * KiB, "new"), shared))));
  await cliJson(["push", "first", "other", remote]);
  expect((await cliJson(["push", "rebuild", remote])).bytes_sent).toBeLessThan(20 * KiB);
  const [from, to] = [remote, mirror].map((each) => `${each.replace("oci:", "docker:")}:rebuild`);
  await must("skopeo", ["--insecure-policy", "copy", "--src-tls-verify=false", "--dest-tls-verify=false", from, to]);
  expect(await cliJson(["list", "--remote", mirror])).toMatchObject([{ name: "rebuild" }]);
  expect(await pulledHash(mirror, "rebuild")).toBe(expected);

  await cliJson(["remove", "--remote", mirror, "rebuild"]);
  await cliJson(["remove", "--remote", remote, "first"]);
  await cliJson(["prune", "--remote", remote, "--keep-last", "1"]);
  await registry.collectGarbage();
  const files = readdirSync(registry.blobs, { recursive: true }).filter((path) => path.endsWith("data"));
  expect(files.reduce((sum, path) => sum + statSync(join(registry.blobs, path)).size, 0)).toBeLessThan(2.2 * MiB);
  await must(process.execPath, [BIN, "verify", "--remote", remote, "rebuild"]);
  expect(await pulledHash(remote, "rebuild")).toBe(expected);
});

test("a push after garbage collection sends again what this home remembers sending", async () => {
  const registry = await registryFor({});
  const remote = registry.newRemote();
  const expected = sha256File(diskOf(await makeSnapshot("app", diskWith(shared))));
  await cliJson(["push", "app", remote]);
  await cliJson(["remove", "--remote", remote, "app"]);
  await registry.collectGarbage();
  await cliJson(["push", "app", remote]);
  expect(await pulledHash(remote, "app")).toBe(expected);
});

test("over TLS and with a password, it takes a login", async () => {
  const registry = await registryFor({ tls: true, auth: "password" });
  const [remote, env] = [registry.newRemote(), { NODE_EXTRA_CA_CERTS: registry.certificate }];
  const expected = sha256File(diskOf(await makeSnapshot("app")));
  expect((await cli(["push", "app", remote], { env })).stderr).toContain(`docker login ${registry.host}`);
  useDockerConfig({ auths: { [registry.host]: { auth: BASIC } } });
  await cliJson(["push", "app", remote], { env });
  expect(await pulledHash(remote, "app", env)).toBe(expected);
});
