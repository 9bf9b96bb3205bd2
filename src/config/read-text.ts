import { readTextFile, TooLargeError } from "../async/read-bounded.ts";
import { ConfigError } from "./error.ts";
import { describeFileError } from "./file-errors.ts";

/** Gives text whose lines end in LF. */
export async function readText(file: string): Promise<string> {
  const refuse = (reason: string): ConfigError =>
    new ConfigError([{ path: [], message: `the configuration file ${reason}` }], file);

  const text = await readTextFile(file, 1, "it").catch((error: unknown) => {
    throw refuse(error instanceof TooLargeError ? "is larger than the limit of 1 MiB" : describeFileError(error));
  });
  if (text.includes("\0")) throw refuse("is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8");
  return text.replace(/\r\n?/g, "\n");
}
