/** Apart from the logger, so that `--help` can name the choices without loading it. */
export const logLevels = ["debug", "info", "warn", "error"] as const;
export const logFormats = ["auto", "text", "json"] as const;

export type LogLevel = (typeof logLevels)[number];
export type LogFormat = (typeof logFormats)[number];
