export type PendingRemotes = never;
