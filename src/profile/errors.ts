import { MsbsnapError } from "../errors.js";

/** A step of a build failed. Nothing was captured. */
export class BuildFailedError extends MsbsnapError {
  readonly code = "build_failed";

  constructor(
    readonly step: string,
    /** What happened to the step, as in `exited with status 1`. */
    readonly outcome: string,
    /** The end of what the step printed. */
    readonly output: string,
    /** The whole log. Null when another caller ran the build. */
    readonly logPath: string | null,
  ) {
    super(
      `Step "${step}" ${outcome}${logPath ? "" : " in the build that another caller ran"}`,
      `Nothing was captured: correct the step and run it again.${logPath ? ` The log is ${logPath}` : ""}`,
    );
  }
}

/** A file of msbsnap's own is damaged, or is from a later release. */
export class StateError extends MsbsnapError {
  readonly code = "state";
}

/** The builder's microVM did not start. */
export class BootFailedError extends MsbsnapError {
  readonly code = "boot_failed";
}
