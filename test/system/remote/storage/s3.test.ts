import { afterAll, beforeAll } from "vitest";
import { startS3 } from "../../../support/servers.js";
import { testStorage } from "../../../support/storages.js";

let s3: Awaited<ReturnType<typeof startS3>>;
beforeAll(async () => void (s3 = await startS3()));
afterAll(() => s3.stop());

testStorage(() => s3.newRemote().url);
