import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BUILDER_IMAGE, builderImage } from "../../support/builder-image.js";
import { writeProfile } from "../../support/fake-builder.js";
import { makeRepo } from "../../support/git.js";
import { currentHome } from "../../support/home.js";
import { msb } from "../../support/msb.js";
import { serve } from "../../support/serve.js";
import { useMicrosandbox } from "../../support/vm.js";

useMicrosandbox();

test("the server builds a Workspace in a microVM, and takes a running builder with it when it stops", async () => {
  await msb(["load", "-i", await builderImage()]);
  const { call, get, send, stop } = await serve(["--profile", writeProfile({ image: BUILDER_IMAGE, diskMiB: 256 })]);
  const repos = [{ provider: "git", repo: makeRepo("api", { word: "hello" }) }];
  await call("POST", "/workspaces", { name: "api", repos, setupScript: "tr a-z A-Z <repos/api/word | tee loud" });
  await call("POST", "/workspaces/api/build");
  expect(await (await send("/workspaces/api/log")).text()).toContain("\nHELLO\n");
  const { build, snapshot } = await get("/workspaces/api");
  expect(build).toMatchObject({ state: "succeeded" });
  expect(await (await send(`/snapshots/${snapshot.id}/file?path=/workspace/loud`)).text()).toBe("HELLO");

  await call("PUT", "/workspaces/api", { name: "api", repos, setupScript: "echo waiting; sleep 3600" });
  await call("POST", "/workspaces/api/build");
  let log = "";
  for await (const chunk of (await send("/workspaces/api/log")).body)
    if ((log += Buffer.from(chunk)).includes("\nwaiting\n")) break;
  const builders = () => readdirSync(join(currentHome(), "sandboxes"));
  expect(builders()).toHaveLength(1);
  expect(await stop()).toMatchObject({ signal: "SIGTERM" });
  expect(builders()).toEqual([]);
});
