// What the parts of one capture share.
import { type Layer, merkleIntegrity } from "../../../artifact/descriptor.js";
import { LAYERS_FOLDER } from "../../../artifact/file-names.js";
import type { Sources } from "../../../disk/source-file.js";
import type { CreateRequest } from "../../backend.js";
import type { Outlet } from "./outlet.js";

export interface Job<Output extends Outlet = Outlet> {
  readonly request: CreateRequest;
  readonly generation: "0.6" | "0.7";
  readonly sources: Sources;
  readonly outlet: Output;
  readonly notes: string[];
}

export interface KeptLayer extends Pick<Layer, "format" | "diskSize" | "integrity"> {
  readonly id: string;
  /** The Merkle root that is kept beside the descriptor, where that records none. */
  readonly root: string | null;
}

export function fileOf({ id, format }: Pick<KeptLayer, "id" | "format">): string {
  return `${LAYERS_FOLDER}/${id}.${format}`;
}

export function keptLayer(
  layer: Pick<KeptLayer, "id" | "format" | "diskSize">,
  root: string | null,
  fileSize: number,
  { recordIntegrity }: CreateRequest,
): KeptLayer {
  if (root === null || !recordIntegrity) return { ...layer, integrity: null, root };
  return { ...layer, integrity: merkleIntegrity(root, fileSize), root: null };
}
