export { Remit, type EventFilter, type RemitEvent } from "./client.js";
export type { Connection } from "./transport.js";
export { Ambiguous, Denied, Failed, RemitError } from "./errors.js";
export type { RecordOptions, Run } from "./run.js";
export type { Outcome, Step, WaitOptions } from "./step.js";
export type { components, paths } from "./schema.js";
