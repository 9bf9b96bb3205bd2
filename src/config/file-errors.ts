import { access, constants, stat } from "node:fs/promises";
import { errorCode, messageOf } from "../data/errors.ts";

/** What a failure to open a file means, worded to follow the file's name. */
export function describeFileError(error: unknown): string {
  switch (errorCode(error)) {
    case "ENOENT":
    case "ENOTDIR":
      return "does not exist";
    case "EISDIR":
      return "is a folder, not a file";
    case "EACCES":
      return "cannot be read: permission denied";
    default:
      return `cannot be read: ${messageOf(error)}`;
  }
}

/** Why a file cannot be read, or undefined if it can. */
export async function whyUnreadable(path: string): Promise<string | undefined> {
  try {
    await access(path, constants.R_OK);
    return (await stat(path)).isFile() ? undefined : `${path} is not a file`;
  } catch (error) {
    return `${path} ${describeFileError(error)}`;
  }
}
