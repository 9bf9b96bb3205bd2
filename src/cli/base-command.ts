import { readFile } from "node:fs/promises";
import { untilAborted } from "../async/abort.ts";
import { ConfigError } from "../config/error.ts";
import { messageOf } from "../data/errors.ts";
import { startBase, type BaseOptions } from "../modules/base/base.ts";
import { baseOptions } from "../modules/base/options.ts";
import type { Logger } from "../telemetry/log.ts";

export type BaseCommandOptions = Omit<BaseOptions, "token" | "log"> & { tokenFile?: string };

function misuse(message: string): ConfigError {
  return new ConfigError([{ path: [], message }]);
}

async function readToken(file: string | undefined): Promise<string> {
  const fromEnvironment = process.env.FARLET_BASE_TOKEN ?? "";
  delete process.env.FARLET_BASE_TOKEN;
  if (file === undefined) return fromEnvironment.trim();
  try {
    return (await readFile(file, "utf8")).trim();
  } catch (error) {
    throw misuse(`cannot read --token-file: ${messageOf(error)}`);
  }
}

export async function runBase(
  { tokenFile, ...options }: BaseCommandOptions,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const token = await readToken(tokenFile);
  if (!token) throw misuse("a base needs farlet's token, in --token-file or FARLET_BASE_TOKEN");
  const [issue] = baseOptions.safeParse({ ...options, token }).error?.issues ?? [];
  if (issue) throw misuse(`--${String(issue.path[0]).replace(/[A-Z]/g, "-$&").toLowerCase()}: ${issue.message}`);
  const base = await startBase({ ...options, token, log });
  log.info({ identity: base.identity, url: base.url, commandPort: base.commandPort }, "ready");
  await untilAborted(signal);
  await base.stop();
}
