import type { ArchiveInput, ArchiveOutput } from "../../archive/types.js";

/** Objects by key. Each appears whole or not at all. Null means absent: any other trouble rejects. */
export interface Store {
  /** Where it is, fit to be shown. */
  readonly location: string;
  /** Gives at most the first `limit` bytes. */
  read(key: string, limit: number): Promise<Buffer | null>;
  /** False if the key is taken and `replace` is not set. */
  write(key: string, content: string, replace: boolean): Promise<boolean>;
  size(key: string): Promise<number | null>;
  /** The names in `folder` that begin with `start`. There may be more than it gives, if it gives many. */
  list(folder: string, start: string): Promise<string[]>;
  remove(key: string): Promise<void>;
  /** Stores the archive that `save` writes, which holds about `dataBytes` before compression. */
  upload<Result>(key: string, dataBytes: number, save: (output: ArchiveOutput) => Promise<Result>): Promise<Result>;
  download(key: string): ArchiveInput;
  /** Rejects if there is no such place, for a store that would otherwise look empty. */
  checkExists?(): void;
  close?(): void;
}
