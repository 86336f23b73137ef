// The configuration of an image that is made of a snapshot.
import * as v from "valibot";
import type { Descriptor } from "../../artifact/descriptor.js";
import { parsing } from "../../artifact/parse.js";
import { validated } from "../../json.js";
import type { Image } from "../cache.js";

const BaseSchema = v.looseObject({
  config: v.nullish(v.looseObject({ Labels: v.nullish(v.record(v.string(), v.string())) })),
  history: v.nullish(v.array(v.looseObject({ empty_layer: v.nullish(v.boolean()) }))),
});
const DefaultsSchema = v.optional(v.looseObject({ user: v.nullish(v.string()) }));

/** The diff ids of the layers made from the base image's, and then of those made from the snapshot's disk. */
export interface DiffIds {
  readonly base: readonly string[];
  readonly own: readonly string[];
}

/** The base image's, with the snapshot's layers, time, user and labels. */
export function configOf(image: Image, snapshot: Descriptor, { base, own }: DiffIds): Buffer {
  const { config, history, ...rest } = parsing(`The configuration of ${snapshot.image.ref}`, () =>
    validated(BaseSchema, JSON.parse(image.rawConfig)),
  );
  const user = parsing("The snapshot's default user", () =>
    validated(DefaultsSchema, snapshot.extensions["microsandbox.restore-defaults"]),
  )?.user;
  const labels = { ...config?.Labels, ...Object.fromEntries(snapshot.labels) };
  // Docker refuses a history that does not account for every layer.
  const fits = history?.filter((step) => !step.empty_layer).length === base.length;
  const created = snapshot.createdAt;
  const step = { created, created_by: "msbsnap commit", ...(own.length === 0 && { empty_layer: true }) };
  return Buffer.from(
    JSON.stringify({
      ...rest,
      created,
      config: { ...config, ...(user && { User: user }), ...(Object.keys(labels).length > 0 && { Labels: labels }) },
      rootfs: { type: "layers", diff_ids: [...base, ...own] },
      history: [...(history && fits ? history : base.map(() => ({ created }))), step],
    }),
  );
}
