import { dirname } from "node:path";
import { readTextFile } from "../async/read-bounded.ts";
import type { Config } from "./config.ts";
import { ConfigError } from "./error.ts";
import { describeFileError } from "./file-errors.ts";
import { resolveConfig, type ResolveOptions } from "./resolve.ts";
import { parseSource } from "./source.ts";

export { ConfigError } from "./error.ts";

export type FileOptions = Pick<ResolveOptions, "providers" | "controllers" | "defaults">;

export function readConfigText(file: string): Promise<string> {
  return readTextFile(file, 1).catch((error: unknown) => {
    throw new ConfigError([{ path: [], message: `the configuration file ${describeFileError(error)}` }], file);
  });
}

/** Reads and resolves a configuration file. Throws one `ConfigError` that gives each problem's line and column. */
export async function loadConfigFile(file: string, options: FileOptions): Promise<Config> {
  return resolveConfigText(await readConfigText(file), file, options);
}

/** The same for a text that `file` has, or is to have. The options may depend on what it says. */
export async function resolveConfigText(
  text: string,
  file: string,
  options: FileOptions | ((input: unknown) => Promise<FileOptions>),
): Promise<Config> {
  const source = parseSource(text.replace(/\r\n?/g, "\n"), file);
  const problems = [...source.problems];
  try {
    const config = await resolveConfig(source.value, {
      ...(typeof options === "function" ? await options(source.value) : options),
      baseDir: dirname(file),
      written: source.written,
    });
    if (problems.length === 0) return config;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    for (const problem of error.problems) {
      problems.push({ ...problem, position: source.locate(problem.path, problem.inKey ?? false) });
    }
  }
  throw new ConfigError(problems, file);
}
