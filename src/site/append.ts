import { open } from "node:fs/promises";
import { dirname } from "node:path";

/** Adds to a file, which it makes if need be. Once it has resolved, not even a power cut takes the text away. */
export async function appendDurable(path: string, text: string): Promise<void> {
  const file = await open(path, "a", 0o600);
  try {
    const isNew = (await file.stat()).size === 0;
    await file.appendFile(text);
    await file.datasync();
    const folder = isNew ? await open(dirname(path)) : undefined;
    await folder?.sync().finally(() => folder.close());
  } finally {
    await file.close();
  }
}
