export type PendingCloud = never;
