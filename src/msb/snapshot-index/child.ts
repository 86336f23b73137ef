// The entry of the process that writes msb's index for a program that may have msb's own SQLite in it.
import { type Request, writeTable } from "./table.js";

// A terminal's Ctrl-C is for the program to handle. This process ends when that one lets go of it.
process.on("SIGINT", () => {});
process.on("message", (request: Request) => process.send?.(writeTable(request), () => {}));
