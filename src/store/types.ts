/** The format that a line of msb writes. */
export type MsbGeneration = "0.6" | "0.7";

export interface GroupOptions {
  /** Write this generation's format, in place of that of the msb which uses this home. */
  msb?: MsbGeneration;
  /** Add it to this group of msb 0.7, in place of a group of its own name. */
  group?: string;
  /** Make it the head of `group`, even if it does not descend from the present one. */
  setHead?: boolean;
}
