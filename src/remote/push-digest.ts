// The one digest that pins all that a pull installs. It leaves out how things are stored, so a repair does not change it.
import { sha256Of } from "../artifact/digest.js";

export interface Pushed {
  /** The snapshot's, which pins its descriptor. */
  readonly digest: string;
  /** The Merkle root of its disk. */
  readonly root: string;
  readonly name: string | null;
  /** The content digest of its image. Null leaves the image uncovered. */
  readonly image: string | null;
}

export function pushDigestOf({ digest, root, name, image }: Pushed): string {
  return sha256Of(JSON.stringify(["msbsnap-push-1", digest, root, name, image]));
}
