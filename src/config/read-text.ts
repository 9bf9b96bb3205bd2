import { createReadStream } from "node:fs";
import { ConfigError } from "./error.ts";
import { describeFileError } from "./paths.ts";

const largestBytes = 1024 * 1024;

/** Reads UTF-8, or UTF-16 with a byte-order mark, and gives text without the mark whose lines end in LF. */
export async function readText(file: string): Promise<string> {
  const refuse = (reason: string): ConfigError =>
    new ConfigError([{ path: [], message: `the configuration file ${reason}` }], file);

  const chunks: Buffer[] = [];
  try {
    // A stream, because a pipe has no size to ask for.
    for await (const chunk of createReadStream(file, { end: largestBytes })) chunks.push(chunk as Buffer);
  } catch (error) {
    throw refuse(describeFileError(error));
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > largestBytes) throw refuse("is larger than the limit of 1 MiB");

  const mark = bytes.subarray(0, 2).toString("hex");
  const text = new TextDecoder(mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : "utf-8").decode(bytes);
  if (text.includes("\0")) throw refuse("is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8");
  return text.replace(/\r\n?/g, "\n");
}
