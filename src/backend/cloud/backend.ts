import { hasLabels } from "../../artifact/descriptor.js";
import { checkNewName, isPath } from "../../artifact/names.js";
import { SnapshotIntegrityError, UnsupportedError } from "../../errors.js";
import type { CloudAccount } from "../../msb/runtime.js";
import type { Backend, SnapshotRecord, Target } from "../backend.js";
import { newestFirst } from "../record.js";
import { capture } from "./capture.js";
import { CloudClient, TIMEOUTS, type Timeouts } from "./client.js";
import { findManaged, listManaged, removeManaged } from "./managed.js";
import { type Found, readReply } from "./replies.js";
import { findOnVolume, removeFromVolume } from "./volume.js";

export function cloudBackend(account: CloudAccount, timeouts: Timeouts = TIMEOUTS): Backend {
  const client = (signal?: AbortSignal): CloudClient => new CloudClient(account, timeouts, signal);
  const find = (target: Target): Promise<Found> => (isOnVolume(target) ? findOnVolume : findManaged)(client(), target);
  return {
    kind: "cloud",
    async create(request) {
      checkNewName(request.name);
      return undamaged(readReply(await capture(client(request.signal), request)));
    },
    open: async (target) => undamaged(await find(target)),
    get: async (target) => (await find(target)).record,
    async list({ labels = {} }) {
      return (await listManaged(client())).filter((record) => hasLabels(record.labels, labels)).toSorted(newestFirst);
    },
    remove: (target, { signal, force }) =>
      isOnVolume(target) ? removeFromVolume(client(signal), target, force) : removeManaged(client(signal), target),
    async home(operation) {
      throw new UnsupportedError(
        `The cloud backend does not support ${operation}`,
        'It needs files on this machine: set MSB_BACKEND=local, or call setDefaultBackend("local").',
      );
    },
  };
}

function isOnVolume(target: Target): boolean {
  return typeof target === "string" ? isPath(target) : target.referenceKind === "path";
}

function undamaged({ record, fault }: Found): SnapshotRecord {
  if (!fault) return record;
  throw new SnapshotIntegrityError(fault.problem, fault.hint);
}
