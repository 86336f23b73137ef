import { defineConfig } from "vitest/config";

const project = (name, testTimeout) => ({
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    setupFiles: ["test/support/isolate.ts"],
    testTimeout,
    hookTimeout: testTimeout,
  },
});

export default defineConfig({
  test: {
    globalSetup: ["test/support/build.ts"],
    maxWorkers: 2,
    projects: [project("unit", 60_000), project("system", 300_000), project("vm", 1_200_000)],
  },
});
