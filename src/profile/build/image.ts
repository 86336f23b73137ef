import { existsSync } from "node:fs";
import { join } from "node:path";
import { ImageNotFoundError } from "../../errors.js";
import { imageByReference } from "../../image/cache.js";
import type { Request } from "../request.js";
import type { BaseImage } from "../spec/stage.js";
import type { EnsureOptions } from "../types.js";

/** What the profile's image reference points to in msb's cache now. */
export function cachedImage({ home, plan }: Request): BaseImage | null {
  const image = imageByReference(home, plan.image);
  if (!image?.objects.every((file) => existsSync(join(home.cache, file)))) return null;
  const { os, architecture } = JSON.parse(image.rawConfig) as Record<string, unknown>;
  return { digest: image.manifestDigest, platform: `${os}/${architecture}` };
}

/** The image, pulled first if the profile's policy says so. */
export async function baseImage(request: Request, options: EnsureOptions): Promise<BaseImage> {
  const { home, plan } = request;
  const needsPull = (): boolean =>
    plan.pullPolicy === "always" || (plan.pullPolicy === "if-missing" && !cachedImage(request));
  if (needsPull()) await (await import("./builder.js")).pullImage(request, needsPull, options);

  const image = cachedImage(request);
  if (image) return image;
  throw new ImageNotFoundError(
    `The image ${plan.image} is not in ${home.cache}, and pullPolicy is "${plan.pullPolicy}"`,
    "Get it with `msb pull` or `msb load`.",
  );
}
