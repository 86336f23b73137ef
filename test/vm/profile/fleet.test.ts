import { expect, onTestFinished, test, vi } from "vitest";
import { ensure, pull, Sandbox } from "../../../src/sdk/index.js";
import { shell, writeProfile } from "../../support/fake-builder.js";
import { useHome } from "../../support/home.js";
import { folderRemote } from "../../support/remotes.js";
import { startRedis } from "../../support/servers.js";
import { BUSYBOX, loadBusybox, useMicrosandbox } from "../../support/vm.js";

useMicrosandbox();

test("one host builds, a second pulls, and a third with no image boots the result", async () => {
  const redis = await startRedis();
  onTestFinished(redis.stop);
  vi.stubEnv("REDIS_URL", redis.url);
  vi.stubEnv("MSBSNAP_LEASE", "5m");
  const remote = folderRemote().url;
  const file = writeProfile({ image: BUSYBOX, diskMiB: 256, postinstall: [shell("echo built once >/made")] });

  await loadBusybox();
  const built = await ensure(file, { remote });
  expect(built.outcome).toBe("rebuilt");

  useHome();
  const pulled = await pull(remote, built.name);
  const sandbox = await Sandbox.builder("guest").fromSnapshot(pulled).pullPolicy("never").disableNetwork().create();
  const made = await sandbox.exec("cat", ["/made"]).finally(() => sandbox.stop());
  expect(made.stdout()).toBe("built once\n");

  useHome();
  await loadBusybox();
  expect(await ensure(file, { remote })).toMatchObject({ outcome: "cache_hit", digest: built.digest });
});
