import { once } from "node:events";
import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { readLines } from "../../../src/pods/protocol/hub.ts";

test("reading from a hub ends also if the connection closed before the reading began", async () => {
  const socket = new PassThrough().destroy();
  await once(socket, "close");
  await expect(readLines(socket, () => {})).resolves.toBeUndefined();
});
