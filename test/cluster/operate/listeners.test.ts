// Every port that farlet opens gets truncated, oversized and slow input, in a process with little memory.

import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { connectAsync } from "mqtt";
import { afterAll, beforeAll, expect, test } from "vitest";
import { spawnGuarded, type GuardedProcess } from "../../../src/host/guarded-process.ts";
import { clientSecurity } from "../../../src/modules/protocol/tls.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { farletCommand, FarletProcess } from "../../support/farlet.ts";
import { freePort } from "../../support/ports.ts";

const smallHeap = { NODE_OPTIONS: "--max-old-space-size=96" };
const mostMebibytes = 400;
const secret = "a token that is long enough";
const node = uniqueName("guarded");
const ports = { kubelet: 0, admission: 0, monitoring: 0, tunnel: 0, broker: 0, commands: 0, modules: 0 };
let farlet: FarletProcess;
let base: GuardedProcess;

async function open(name: keyof typeof ports) {
  const address = { host: "127.0.0.1", port: ports[name] };
  const isTls = name === "kubelet" || name === "admission" || name === "commands";
  const security = name === "commands" ? clientSecurity(secret) : { rejectUnauthorized: false };
  const socket = isTls ? connectTls({ ...address, ...security }) : connect(address);
  await once(
    socket.on("error", () => {}),
    isTls ? "secureConnect" : "connect",
  );
  return socket;
}

const closed = (socket: Socket) => new Promise((resolve) => socket.resume().once("close", resolve));

/** Sends until the other side has had enough. Gives false if it takes a gibibyte without a word. */
async function isCutOff(socket: Socket, head: string | Buffer) {
  const filler = Buffer.alloc(2 ** 18, "a");
  const refusal = Promise.race([closed(socket), new Promise((resolve) => socket.once("data", resolve))]).then(
    () => true,
  );
  socket.write(head);
  try {
    for (let sent = 0; sent < 2 ** 30; sent += filler.length) {
      if (
        await Promise.race([refusal, new Promise<void>((resolve) => socket.write(filler, () => setImmediate(resolve)))])
      )
        return true;
    }
    return false;
  } finally {
    socket.destroy();
  }
}

beforeAll(async () => {
  for (const name of Object.keys(ports)) ports[name] = await freePort();
  farlet = new FarletProcess(cluster, {
    kubelet: { ports: ports.kubelet },
    admission: { port: ports.admission },
    monitoring: { listen: ports.monitoring },
    providers: [
      { type: "simulated", node },
      {
        type: "modules",
        node: uniqueName("m"),
        env: uniqueName("m"),
        http: { listen: ports.tunnel },
        mqtt: { listen: ports.broker },
      },
    ],
  });
  const token = join(farlet.dir, "token");
  writeFileSync(token, secret);
  const flags =
    `--farlet=http://127.0.0.1:${await freePort()} --port=${ports.modules} --command-port=${ports.commands}`.split(" ");
  const env = { ...process.env, ...smallHeap };
  base = spawnGuarded(process.execPath, [farletCommand, "base", "--token-file", token, ...flags], {
    env,
    output: "pipe",
  });
  for (const stream of [base.stdout, base.stderr]) stream!.resume();
  await farlet.start(smallHeap);
  await eventually(async () => (await open("commands")).destroy()).toBeDefined();
});

afterAll(async () => {
  base?.kill("SIGKILL");
  await farlet?.kill();
  await cluster.kubectl(["delete", "mutatingwebhookconfiguration", `farlet-${node}`]);
});

const paths = {
  kubelet: "/pods",
  admission: "/pods",
  monitoring: "/metrics",
  tunnel: "/heartbeat",
  commands: "/health",
  modules: "/",
};

test.concurrent.for(Object.entries(paths))("%s", async ([key, path]) => {
  const name = key as keyof typeof paths;
  const head = `POST ${path} HTTP/1.1\r\nHost: a\r\n`;
  const slow = await Promise.all(Array.from({ length: 20 }, () => open(name)));
  const dropped = Promise.all(slow.map(closed));
  for (const socket of slow) socket.write(`${head}X-Slow: `);
  const dribble = setInterval(() => slow.forEach((socket) => socket.write("a")), 500);

  for (const part of [
    "PO",
    head,
    `${head}Content-Length: 100\r\n\r\n{"a`,
    `${head}Transfer-Encoding: chunked\r\n\r\nff\r\n{`,
  ]) {
    await closed((await open(name)).end(part));
  }
  for (const start of [
    `${head}X-Long: `,
    `${head}Content-Length: ${2 ** 40}\r\n\r\n`,
    `${head}Transfer-Encoding: chunked\r\n\r\nffffffff\r\n`,
  ]) {
    expect(await isCutOff(await open(name), start), start).toBe(true);
  }
  await dropped.finally(() => clearInterval(dribble));
  const after = await open(name);
  after.write(`GET ${path} HTTP/1.1\r\nHost: a\r\n\r\n`);
  expect((await once(after, "data")).toString()).toMatch(/^HTTP\/1.1 [24]0\d /);
  after.destroy();
});

test.concurrent("broker", async () => {
  const slow = await open("broker");
  slow.write(Buffer.from([0x10, 0x7f, 0]));
  await closed((await open("broker")).end(Buffer.from([0x10, 0x20, 0, 4])));
  expect(await isCutOff(await open("broker"), Buffer.from([0x10, 0xff, 0xff, 0xff, 0x7f]))).toBe(true);
  await closed(slow);
  await (await connectAsync(`mqtt://127.0.0.1:${ports.broker}`)).endAsync();
});

test("neither process has grown past its cap", () => {
  for (const { pid } of [farlet.child!, base]) {
    expect(Number(/^VmHWM:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024).toBeLessThan(
      mostMebibytes,
    );
  }
});
