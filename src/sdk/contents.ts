export type PendingContents = never;
