// Says "darwin" to msbsnap's own code alone: Node and the native packages must still load what runs here.
const { join } = require("node:path");

const [real, dist] = [process.platform, join(__dirname, "../../../dist/")];
const isOurs = (frame = "") => frame.includes(dist) && !/koffi\.cjs|findLibrary/.test(frame);
Object.defineProperty(process, "platform", {
  get: () => (isOurs(new Error().stack.split("\n")[2]) ? "darwin" : real),
});
