// A proxy on loopback that counts requests, and adds a round trip to each request and to each new connection.
import { once } from "node:events";
import { Worker } from "node:worker_threads";

/** It runs on a thread of its own, since this one waits for the programs that it measures. */
const PROXY = `
const { createServer, request } = require("node:http");
const { parentPort, workerData: { target, delayMs, count } } = require("node:worker_threads");
const server = createServer((incoming, response) => {
  const { method, headers, url, socket } = incoming;
  const trips = socket.isUsed ? 1 : 2;
  socket.isUsed = true;
  Atomics.add(count, 0, 1);
  setTimeout(() => {
    const onward = request(target + url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on("error", () => response.destroy()));
  }, trips * delayMs);
}).listen(0, "127.0.0.1", () => parentPort.postMessage(server.address().port));
`;

export async function slowLink(target: string, delayMs: number) {
  const count = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(PROXY, { eval: true, workerData: { target, delayMs, count } });
  const [port] = await once(worker, "message");
  return {
    endpoint: `http://127.0.0.1:${port}`,
    /** How many there were since the last call. */
    requests: () => Atomics.exchange(count, 0, 0),
    stop: () => worker.terminate(),
  };
}
