import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { tempDir } from "../../../support/home.js";
import { packImage } from "../../../support/msb.js";
import { must } from "../../../support/process.js";
import { BASIC, blobOf, LOGIN, startRegistry, useDockerConfig } from "../../../support/registry.js";
import { listed, testStorage, using } from "../../../support/storages.js";

type Registry = Awaited<ReturnType<typeof startRegistry>>;

function useRegistry(options: Parameters<typeof startRegistry>[0]) {
  const registry = {} as Registry;
  beforeAll(async () => {
    Object.assign(registry, await startRegistry(options));
    if (options.auth) useDockerConfig({ auths: { [registry.host]: { auth: BASIC } } });
  });
  afterAll(() => registry.stop());
  return registry;
}

const write = (remote: string) => using(remote, (storage) => storage.put("names/app.json", "record"));
const read = async (remote: string) => String(await using(remote, (storage) => storage.get("names/app.json", 99)));
const tagged = (remote: string, tag: string) => `${remote.replace("oci:", "docker:")}:${tag}`;
const copy = (from: string, to: string) =>
  must("skopeo", ["--insecure-policy", "copy", "--src-tls-verify=false", "--dest-tls-verify=false", from, to]);

describe("an open registry", () => {
  const registry = useRegistry({});
  testStorage(() => registry.newRemote());

  test("skopeo mirrors a record with its blobs, and a second tag outlives the first", async () => {
    const [remote, mirror, blob] = [registry.newRemote(), registry.newRemote(), blobOf(randomBytes(99))];
    await using(remote, async (storage) => {
      await storage.put(blob.key, blob.bytes);
      await storage.put("names/app.json", "record", [blob]);
    });
    for (const tag of ["app", "other"]) await copy(tagged(remote, "app"), tagged(mirror, tag));
    await using(mirror, async (storage) => {
      await storage.delete("names/app.json");
      expect(await listed(storage, "")).toMatchObject([{ key: "names/other.json" }]);
      expect(String(await storage.get("names/other.json", 99))).toBe("record");
      expect(await storage.get(blob.key, 99)).toEqual(blob.bytes);
    });
  });

  test("its garbage collection takes just the blobs that no record uses, and no record may use those", () =>
    using(registry.newRemote(), async (storage) => {
      const [shared, own] = [blobOf(randomBytes(9)), blobOf(randomBytes(9))];
      for (const { key, bytes } of [shared, own]) await storage.put(key, bytes);
      await storage.put("names/old.json", "old", [shared, own]);
      await storage.put("names/new.json", "new", [shared]);
      await storage.delete("names/old.json");
      await registry.collectGarbage();
      expect([await storage.get(shared.key, 9), await storage.get(own.key, 9)]).toEqual([shared.bytes, null]);
      await expect(storage.put("names/late.json", "late", [own])).rejects.toThrow("collected its garbage");
    }));

  test("an image's tag is not listed, replaced or deleted", async () => {
    const remote = registry.newRemote();
    await copy(`docker-archive:${await packImage("localhost/a:b", [tempDir()])}`, tagged(remote, "app"));
    await using(remote, async (storage) => {
      await expect(storage.put("names/app.json", "record")).rejects.toThrow("The tag app in");
      await expect(storage.delete("names/app.json")).rejects.toThrow("The tag app in");
      expect(await listed(storage, "")).toEqual([]);
    });
    expect(await must("skopeo", ["inspect", "--tls-verify=false", tagged(remote, "app")])).toContain("amd64");
  });

  test("an unknown repository does not pass for an empty one", async () => {
    await expect(using(registry.newRemote(), (storage) => storage.checkExists())).rejects.toThrow("does not exist");
  });
});

describe("a registry with a password, and with deleting switched off", () => {
  const registry = useRegistry({ auth: "password", deletes: false });
  testStorage(() => registry.newRemote());

  test("a credential helper is asked, and counts before the file", async () => {
    const folder = tempDir();
    const answer = JSON.stringify({ Username: LOGIN.user, Secret: LOGIN.password });
    const script = `#!/bin/sh\n[ "$1 $(cat)" = "get ${registry.host}" ] && echo '${answer}'\n`;
    writeFileSync(join(folder, "docker-credential-test"), script, { mode: 0o755 });
    vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const [remote, auths] = [registry.newRemote(), { [registry.host]: { auth: btoa("old:login") } }];
    useDockerConfig({ auths, credsStore: "absent", credHelpers: { [registry.host]: "test" } });
    await write(remote);
    useDockerConfig({ auths, credsStore: "test" });
    expect(await read(remote)).toBe("record");
    useDockerConfig({ auths, credsStore: "absent" });
    await expect(read(remote)).rejects.toThrow("docker-credential-absent is not on the PATH");
  });
});

describe("a registry with a token server", () => {
  const registry = useRegistry({ auth: "token" });
  testStorage(() => registry.newRemote());

  test("a refresh token may push, and no login may only pull", async () => {
    const remote = registry.newRemote();
    useDockerConfig({ auths: { [`https://${registry.host}/v2/`]: { identitytoken: LOGIN.refreshToken } } });
    await write(remote);
    useDockerConfig({ auths: { "another.example": { auth: BASIC } } });
    expect(await read(remote)).toBe("record");
    await expect(write(remote)).rejects.toThrow(`docker login ${registry.host}`);
  });

  test("a wrong password is refused, and not repeated", async () => {
    const auth = btoa("tester:wrong-password");
    useDockerConfig({ auths: { [registry.host]: { auth } } });
    const error = await read(registry.newRemote()).catch((failure) => failure);
    expect(error.message).toContain("401");
    expect(inspect(error)).not.toContain(auth);
  });
});

describe("a registry whose certificate is not trusted", () => {
  const registry = useRegistry({ tls: true });

  test("is refused, and not tried again without TLS", async () => {
    await expect(write(registry.newRemote())).rejects.toThrow("NODE_EXTRA_CA_CERTS");
  });
});
