import type { Home } from "../../../msb/home.js";
import { runChecks } from "./checks.js";
import { findProblems } from "./problems.js";
import type { DoctorReport } from "./types.js";

/** Mends nothing and leaves nothing behind. Whatever is wrong is a result here, not a rejection. */
export async function doctor(home: Home, signal?: AbortSignal): Promise<DoctorReport> {
  const { msbGeneration, problems } = await findProblems(home, signal);
  const checks = await runChecks(home, signal);
  return {
    healthy: problems.length === 0 && checks.every(({ status }) => status !== "failed"),
    platform: `${process.platform} ${process.arch}, Node ${process.version}`,
    home: home.root,
    msbGeneration,
    checks,
    problems,
  };
}
