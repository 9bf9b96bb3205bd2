/**
 * Hears what a long task is doing. A `step` begins, a `detail` says how far the present step has come and replaces
 * the one before, and a `notice` is something that the user should know.
 */
export type Progress = (message: string, kind: "step" | "detail" | "notice") => void;
