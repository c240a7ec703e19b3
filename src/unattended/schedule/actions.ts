/** What a schedule can start, in the order in which they run when they are due together. */
export const ACTIONS = ["archive", "check", "prune"] as const;
export type Action = typeof ACTIONS[number];
