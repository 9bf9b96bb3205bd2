import { readTextFile } from "../../../async/read-bounded.ts";
import { errorCode, messageOf } from "../../../data/errors.ts";
import { KubeconfigError } from "../../api/errors.ts";

const causes: Record<string, string> = {
  EACCES: "permission denied",
  EISDIR: "it is a folder",
  ABORT_ERR: "reading it took too long",
};

/** Undefined if there is no such file. */
export async function readTextIfPresent(path: string, what: string): Promise<string | undefined> {
  try {
    return await readTextFile(path, 16, AbortSignal.timeout(30_000));
  } catch (error) {
    const code = errorCode(error) ?? messageOf(error);
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    throw new KubeconfigError(`cannot read the ${what} ${path}: ${causes[code] ?? code}`);
  }
}

export async function readText(path: string, what: string): Promise<string> {
  const text = await readTextIfPresent(path, what);
  if (text === undefined) throw new KubeconfigError(`the ${what} ${path} does not exist`);
  return text;
}
