/** The outcome of trying one thing that msbsnap relies on. */
export interface DoctorCheck {
  readonly name:
    | "system calls"
    | "blake3"
    | "zstd"
    | "sqlite"
    | "writing"
    | "locks"
    | "holes"
    | "clones"
    | "swaps"
    | "round trip";
  /** `limited`: msbsnap works without it, at the cost that `detail` gives. */
  readonly status: "ok" | "limited" | "failed";
  readonly detail: string;
}

/** Something in the home that needs mending. */
export interface DoctorProblem {
  readonly kind: "snapshot" | "image" | "vmdk" | "index" | "leftover" | "owner" | "unreadable";
  /** A path, or an image's reference. */
  readonly subject: string;
  readonly problem: string;
  /** The next step, with its command where there is one. */
  readonly fix: string;
}

export interface DoctorReport {
  /** No check failed and nothing needs mending. */
  readonly healthy: boolean;
  /** Such as `linux arm64, Node v24.1.0`. */
  readonly platform: string;
  readonly home: string;
  /** The newest line of msb that has opened the home. Null if none has, or if its database cannot be read. */
  readonly msbGeneration: "0.6" | "0.7" | null;
  readonly checks: readonly DoctorCheck[];
  readonly problems: readonly DoctorProblem[];
}
