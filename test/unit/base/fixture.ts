import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { request as requestSecurely } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { onTestFinished, vi } from "vitest";
import { close, listen } from "../../../src/host/listen.ts";
import { startBase, type BaseOptions } from "../../../src/modules/base/base.ts";
import { sign, signatureHeader } from "../../../src/modules/protocol/signature.ts";
import { clientSecurity } from "../../../src/modules/protocol/tls.ts";
import type { BizInfo, Heartbeat, LogEntry, OperationData, Reply } from "../../../src/modules/protocol/wire.ts";

export const token = "a token for tests";

export async function serve(listener: RequestListener) {
  const server = createServer(listener);
  onTestFinished(() => close(server));
  return `http://127.0.0.1:${await listen(server, "127.0.0.1", 0)}`;
}

export async function heartbeatSink() {
  const beats: Heartbeat[] = [];
  const farlet = await serve((request, response) => {
    void json(request).then((beat) => {
      if (request.url === "/heartbeat") beats.push(beat as Heartbeat);
      response.end("SUCCESS");
    });
  });
  return { farlet, beats };
}

export async function testBase(options: Partial<BaseOptions> = {}) {
  const folder = mkdtempSync(join(tmpdir(), "base-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const temporary = join(folder, "tmp");
  mkdirSync(temporary);
  const { farlet, beats } = await heartbeatSink();
  vi.stubEnv("TMPDIR", temporary);
  const base = await startBase({ farlet, token, heartbeatMs: 600_000, ...options }).finally(() => vi.unstubAllEnvs());
  onTestFinished(() => base.stop());

  await vi.waitUntil(() => beats[0], { timeout: 30_000, interval: 5 });
  const to = { identity: base.identity, startId: beats[0].startId };
  async function post(name: string, body: string, signature = sign(token, { ...to, name, body })) {
    const options = {
      ...clientSecurity(token),
      method: "POST",
      headers: { [signatureHeader]: signature },
      agent: false,
    };
    const call = requestSecurely(`https://127.0.0.1:${base.commandPort}/${name}`, options).on("error", () => {});
    const [reply] = await once(call.end(body), "response");
    return new Response(Readable.toWeb(reply) as ReadableStream, { status: reply.statusCode });
  }
  const command = async <Data = OperationData>(name: string, body: object = {}) =>
    (await (await post(name, JSON.stringify(body))).json()) as Reply<Data>;
  let files = 0;
  function file(content: string | Buffer) {
    const path = join(folder, `${files++}.js`);
    writeFileSync(path, content);
    return pathToFileURL(path).href;
  }
  return {
    base,
    beats,
    to,
    folder,
    post,
    command,
    leftovers: () => readdirSync(temporary, { recursive: true }),
    install: (content: string | Buffer, more: object = {}) =>
      command("installBiz", { bizName: "a", bizVersion: "1", bizUrl: file(content), ...more }),
    list: async () => (await command<BizInfo[]>("queryAllBiz")).data,
    get: async (path: string) => (await fetch(base.url + path)).text(),
    logs: async (more: object = {}) => {
      const text = await (await post("logs", JSON.stringify({ bizName: "a", follow: false, ...more }))).text();
      return text.split("\n").flatMap((line) => (line ? [(JSON.parse(line) as LogEntry).text] : []));
    },
  };
}
