import { expect, test } from "vitest";
import { spaceOf } from "../../../src/web/space.js";

const entry = (path: string, allocatedBytes: number, type = "file") => ({ path, type, allocatedBytes });

test("the largest entries come first, specks are summed, and nothing is lost", () => {
  const specks = Array.from({ length: 1000 }, (_, index) => entry(`/app/${index}`, 2));
  const entries = [
    entry("/a", 500),
    entry("/app", 3000, "directory"),
    ...specks,
    entry("/app/big", 1000),
    entry("/empty", 0),
  ];
  expect(spaceOf(entry("/", 0, "directory"), entries)).toMatchObject({
    allocatedBytes: 3500,
    children: [
      {
        path: "/app",
        children: [{ path: "/app/big" }, { path: "/app", type: "rest", count: 1000, allocatedBytes: 2000 }],
      },
      { path: "/a", children: [] },
    ],
  });
});
