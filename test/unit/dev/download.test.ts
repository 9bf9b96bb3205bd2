import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { download } from "../../../src/dev/programs/download.ts";
import { missingProgram, needs } from "../../support/interop.ts";

test("a download goes through the environment's proxy, and fails as a direct one does", async (context) => {
  needs(context, missingProgram("curl"));
  const proxy = createServer(({ url = "" }, response) => response.writeHead(url.endsWith("gone") ? 404 : 200).end(url));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  const env = { PATH: process.env.PATH, HTTP_PROXY: `127.0.0.1:${(proxy.address() as AddressInfo).port}` };
  async function get(url: string, limitBytes = 100) {
    const chunks: Uint8Array[] = [];
    const search = { env, progress() {}, signal: undefined };
    await download(url, { limitBytes, onChunk: (chunk) => void chunks.push(chunk) }, search);
    return Buffer.concat(chunks).toString();
  }
  expect(await get("http://mirror.invalid/file")).toBe("http://mirror.invalid/file");
  await expect(get("http://mirror.invalid/gone")).rejects.toThrow(/^cannot download .*gone: .*404/);
  await expect(get("http://mirror.invalid/file", 5)).rejects.toThrow("it is larger than 5 bytes");
});
