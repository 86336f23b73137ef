import { toJsonSchema } from "@valibot/to-json-schema";
import { expect, test } from "vitest";
import { DeclarationsSchema, ProfileSchema } from "../../../src/profile/spec/schema.js";

// After changing the validator, write the files again with: npm test -- profile/schema --update
test.each([
  ["profile", "msbsnap profile", ProfileSchema],
  ["declarations", "msbsnap baseline or plugin", DeclarationsSchema],
])("schema/%s.schema.json is what the validator accepts", async (name, title, schema) => {
  const generated = toJsonSchema(schema, { ignoreActions: ["check", "trim", "to_lower_case"] });
  await expect(`${JSON.stringify({ title, ...generated }, null, 2)}\n`).toMatchFileSnapshot(
    `../../../schema/${name}.schema.json`,
  );
});
