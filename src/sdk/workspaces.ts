export type PendingWorkspaces = never;
