import { createReadStream } from "node:fs";
import { codeOf, KubeconfigError } from "../errors.ts";

const maxBytes = 16 * 2 ** 20;

const causes: Record<string, string> = {
  EACCES: "permission denied",
  EISDIR: "it is a folder",
  ABORT_ERR: "reading it took too long",
};

/** The text of a file without its byte order mark, or undefined if there is no such file. */
export async function readTextIfPresent(path: string, what: string): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  try {
    const stream = createReadStream(path, { end: maxBytes, signal: AbortSignal.timeout(30_000) });
    for await (const chunk of stream) chunks.push(chunk as Buffer);
  } catch (error) {
    const code = codeOf(error) ?? "unknown error";
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    throw new KubeconfigError(`cannot read the ${what} ${path}: ${causes[code] ?? code}`);
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > maxBytes) throw new KubeconfigError(`the ${what} ${path} is larger than 16 MiB`);
  // PowerShell's redirection writes UTF-16.
  const isUtf16 = bytes[0] === 0xff && bytes[1] === 0xfe;
  return bytes.toString(isUtf16 ? "utf16le" : "utf8").replace(/^\uFEFF/, "");
}

export async function readText(path: string, what: string): Promise<string> {
  const text = await readTextIfPresent(path, what);
  if (text === undefined) throw new KubeconfigError(`the ${what} ${path} does not exist`);
  return text;
}
