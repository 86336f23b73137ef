// The entry of each thread in the pool.
import { HoleWorker } from "./disk/holes.js";
import { type MessagePort, parentPort } from "node:worker_threads";
import { ReadWorker } from "./archive/read-worker.js";
import { TransportWorker } from "./archive/transport.js";
import { WriteWorker } from "./archive/write-worker.js";
import { ExtractWorker } from "./guestfs/extract/worker.js";
import { BatchWorker } from "./pipeline/batch-worker.js";
import { ShaWorker } from "./pipeline/sha-worker.js";
import { type ActorClass, actorHost } from "./pool/actor.js";
import { PackWorker } from "./remote/packs/worker.js";

const port = parentPort as MessagePort;
const classes: ActorClass[] = [
  BatchWorker,
  HoleWorker,
  ShaWorker,
  ReadWorker,
  WriteWorker,
  TransportWorker,
  ExtractWorker,
  PackWorker,
];
const classOf = (role: string): ActorClass => classes.find((Class) => Class.role === role) as ActorClass;

port.on(
  "message",
  actorHost(classOf, (reply) => port.postMessage(reply)),
);
