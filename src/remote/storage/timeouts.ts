export const CONNECT_MS = 10_000;
export const SILENCE_MS = 60_000;
/** Before the first retry. Each later pause is twice as long. */
export const FIRST_PAUSE_MS = 100;
