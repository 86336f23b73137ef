import type { DoctorReport } from "../backend/local/doctor/types.js";
import type { OperationOptions } from "../progress.js";
import { checkOptions } from "./options.js";
import { withHome } from "./target.js";

/** Tries what msbsnap relies on, on the home's own filesystem, and lists what is broken in the home. It changes nothing. */
export function doctor(opts: Pick<OperationOptions, "signal"> = {}): Promise<DoctorReport> {
  return withHome("doctor", async (home) => {
    checkOptions(opts, {});
    return (await import("../backend/local/doctor/doctor.js")).doctor(home, opts.signal);
  });
}
