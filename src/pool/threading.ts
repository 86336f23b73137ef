/** Set before the first operation. Apart from the pool, so that setting it loads nothing. */
export const threading = {
  /** Count the calling thread as one of the pool's. That saves starting one, and blocks the caller in short stretches. */
  useCallingThread: false,
};
