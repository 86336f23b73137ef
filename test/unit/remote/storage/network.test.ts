import { expect, test, vi } from "vitest";
import { withBackoff } from "../../../../src/remote/storage/network.js";

test("a connection that timed out is tried again", async () => {
  const attempt = vi
    .fn<() => Promise<string>>()
    .mockRejectedValueOnce(Object.assign(new AggregateError([]), { code: "ETIMEDOUT" }));
  expect(await withBackoff(attempt.mockResolvedValue("answer"), () => false, undefined)).toBe("answer");
});
