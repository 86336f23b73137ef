export type PendingProfiles = never;
