// Whole buffers in and out, so that `npm test` needs no zstd program. The system tests compare with the real one.
import { ZstdContext, type ZstdParameters } from "../../src/archive/libzstd.js";

function convert(direction: "compress" | "decompress", bytes: Uint8Array, parameters: ZstdParameters) {
  const done = new AbortController();
  const context = new ZstdContext(direction, done.signal);
  try {
    context.set(parameters);
    const parts: Buffer[] = [];
    for (let rest = bytes; ;) {
      const output = Buffer.allocUnsafe(1 << 20);
      const { produced, consumed, finished } = context.step(output, rest, true);
      parts.push(output.subarray(0, produced));
      rest = rest.subarray(consumed);
      if (finished && rest.length === 0) return Buffer.concat(parts);
      if (produced + consumed === 0) throw new Error("the zstd data is cut short");
    }
  } finally {
    done.abort();
  }
}

export const compress = (bytes: Uint8Array, parameters: ZstdParameters = {}) => convert("compress", bytes, parameters);

export const decompress = (bytes: Uint8Array) => convert("decompress", bytes, {});
