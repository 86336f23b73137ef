import fc from "fast-check";
import { expect, test } from "vitest";
import { layOut } from "../../../src/web/dashboard/snapshots/layout.js";

const forest = (parents: Array<number | null>) =>
  parents.map((parent, index) => ({
    id: String(index),
    parentId: parent === null ? null : String(parent),
    createdAt: new Date(index * 1000).toISOString(),
  }));

test("following the drawn lines upwards always leads to the parent, in few columns", () => {
  const parents = fc
    .array(fc.option(fc.nat()), { maxLength: 200, size: "max" })
    .map((picks) => picks.map((pick, index) => (pick === null || index === 0 ? null : pick % index)));
  fc.assert(
    fc.property(parents.map(forest), (nodes) => {
      const rows = layOut(nodes);
      expect(rows.map(({ node }) => node.id).toSorted()).toEqual(nodes.map(({ id }) => id).toSorted());
      const lastInLane = [];
      for (const { node, lane, joint, hasChildren } of rows) {
        expect({ root: null, straight: lastInLane[lane], branch: lastInLane[lane - 1] }[joint]).toBe(node.parentId);
        expect(hasChildren).toBe(nodes.some(({ parentId }) => parentId === node.id));
        expect(lane).toBeLessThanOrEqual(Math.log2(nodes.length));
        lastInLane.splice(lane, Infinity, node.id);
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});

test("a long chain with a twig at every link needs two columns", () => {
  const twoEach = Array.from({ length: 10_000 }, (_, link) => Math.max(0, 2 * link - 1)).flatMap((at) => [at, at]);
  const rows = layOut(forest([null, ...twoEach]));
  expect(Math.max(...rows.map(({ lane }) => lane))).toBe(1);
});

test("the chain that was extended last comes first", () => {
  expect(layOut(forest([null, null, null, 1])).map(({ node }) => node.id)).toEqual(["1", "3", "2", "0"]);
});
