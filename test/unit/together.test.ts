import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { sideBySide } from "../../src/together.js";

test.each([0, 1])("when side %i fails, the other is stopped and has ended before that is reported", async (side) => {
  let hasEnded = false;
  const works = [
    () => setImmediate().then(() => Promise.reject(new Error("the cause"))),
    async ({ signal }) => {
      await once(signal, "abort");
      await setImmediate();
      hasEnded = true;
      throw new Error("a consequence");
    },
  ];
  await expect(sideBySide({}, works[side], works[1 - side])).rejects.toThrow("the cause");
  expect(hasEnded).toBe(true);
});

test("the progress of two works is not mixed", async () => {
  const phases = [];
  const work =
    (phase: string, steps: number) =>
    async ({ onProgress }) => {
      for (let done = 0; done < steps; done++) await setImmediate(onProgress({ phase, done, total: steps }));
      return steps;
    };
  const onProgress = ({ phase }) => phases.push(phase);
  expect(await sideBySide({ onProgress }, work("a", 3), work("b", 6))).toEqual([3, 6]);
  expect(phases.join("")).toMatch(/^aaab+$/);
});
