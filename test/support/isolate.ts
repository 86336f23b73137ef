import { afterAll, beforeEach } from "vitest";
import { removeTempDirs, useHome } from "./home.js";

// No test can reach the developer's own home, backend or servers.
for (const name of Object.keys(process.env)) {
  if (/^(MSB_|AWS_|SANDBOX_|REDIS_URL$|MSBSNAP_(TOKEN|REMOTE)$)/.test(name)) delete process.env[name];
}
useHome();
beforeEach(() => void useHome());
afterAll(removeTempDirs);
