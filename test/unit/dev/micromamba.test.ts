import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { fetchMicromamba } from "../../../src/dev/programs/micromamba.ts";
import { scratchDir, writeScript } from "./fixtures.ts";

test("a micromamba that is not the pinned one is never unpacked", async () => {
  const server = createServer((_, response) => response.end("something else"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const [bin, scratch] = [scratchDir(), scratchDir()];
  const env = { PATH: bin, FARLET_CONDA_MIRROR: `http://127.0.0.1:${(server.address() as AddressInfo).port}/` };
  const fetching = () => fetchMicromamba(scratch, { env, progress() {}, signal: undefined });
  await expect(fetching()).rejects.toThrow("bzip2 is not on PATH");

  writeScript(`${bin}/bzip2`, `echo > ${scratch}/unpacked`);
  await expect(fetching()).rejects.toThrow(/has the checksum \w{64}, and farlet says \w{64}/);
  expect(readdirSync(scratch)).not.toContain("unpacked");
});
