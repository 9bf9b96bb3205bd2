import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import type { TerminalSize } from "../../../src/sdk/provider.ts";
import { cluster } from "../../support/cluster.ts";
import { webSocketExec } from "../../support/kubelet-port.ts";
import { untilRead } from "../../support/mailbox.ts";
import { addNode, execProcess, nextExec, stalled, startServer } from "./fixture.ts";

const namespace = await cluster.createNamespace("exec");
const server = await startServer();
const node = await addNode(server, namespace);
const mebibyte = 1 << 20;
afterAll(async () => {
  await node.remove();
  await server.close();
});
beforeEach(() => {
  Object.assign(node.streams, { exec: execProcess, attach: undefined });
});

function kubectlPath(name: string, webSockets: boolean) {
  const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: String(webSockets) };
  const run = (command: string[], input?: Buffer, on = node, onOutput?: (total: number) => void) =>
    cluster.tryKubectl(["exec", ...(input ? ["-i"] : []), ...on.target, "--", ...command], { env, input, onOutput });
  return { name, env, run };
}

const kubectlPaths = [kubectlPath("kubectl, translated to SPDY", true), kubectlPath("kubectl over SPDY", false)];
const webSocketPath = {
  name: "a v4 WebSocket",
  run: async (command: string[], input?: Buffer, on = node) => {
    const exec = await webSocketExec(cluster, { namespace, pod: on.pod.metadata.name, command, stdin: !!input });
    for (let at = 0; input && at < input.length; at += mebibyte) exec.write(input.subarray(at, at + mebibyte));
    const result = await exec.result;
    return { ...result, stderr: result.code === -1 ? result.status?.message : result.stderr };
  },
};

describe.for([...kubectlPaths, webSocketPath])("$name", ({ name, run }) => {
  function head(bytes: number, file: string, input: Buffer) {
    const { wait, onOutput } = untilRead(bytes);
    const script = `head -c ${bytes} ${file}${name.includes("translated") ? `; ${wait}` : ""}`;
    return run(["sh", "-c", script], input, node, onOutput);
  }

  test.for([
    ["exit 0", 0],
    ["exit 42", 42],
    ["kill -9 $$", 137],
  ] as const)("gives stdout, stderr and the code of %s", async ([last, code]) => {
    const result = await run(["sh", "-c", `printf '[%s]' "$@"; echo err >&2; ${last}`, "sh", "a b", "", "é+&%"]);
    expect(result).toMatchObject({ code, stdout: "[a b][][é+&%]", stderr: expect.stringMatching(/^err\n/) });
  });

  test("carries 12 MiB of binary data both ways", async () => {
    const input = randomBytes(12 * mebibyte);
    const { code, bytes } = await head(input.length, "-", input);
    expect({ code, same: bytes.equals(input) }).toEqual({ code: 0, same: true });
  });

  test("gives all output of a command that leaves its input unread", async () => {
    const { code, bytes } = await head(3_000_000, "/dev/zero", Buffer.alloc(20 * mebibyte));
    expect({ code, length: bytes.length }).toEqual({ code: 0, length: 3_000_000 });
  });

  test("fails, after the output so far, when the backend is lost", async () => {
    node.streams.exec = async (_pod, _container, _command, { stdout }) => {
      stdout!.write("so far");
      throw new Error("the backend is lost");
    };
    const result = await run(["x"]);
    expect(result).toMatchObject({ stdout: "so far", stderr: expect.stringContaining("the backend is lost") });
    expect(result.code).not.toBe(0);
  });

  test("fails when farlet stops in mid-exec", async () => {
    const stop = new AbortController();
    const own = await addNode(await startServer({ signal: stop.signal }), namespace);
    onTestFinished(own.remove);
    const started = nextExec(own);
    const running = run(["x"], undefined, own);
    const { signal } = await started;
    stop.abort();
    const { code, stderr } = await running;
    expect(code).not.toBe(0);
    expect(stderr).toContain(`farlet has stopped serving node ${own.name}`);
    expect(signal.aborted).toBe(true);
  });
});

describe.for(kubectlPaths)("$name", ({ run, env }) => {
  function start(...flags: string[]) {
    const child = cluster.spawnKubectl(["exec", ...flags, ...node.target, "--", "x"], { env });
    onTestFinished(() => void child.kill("SIGKILL"));
    child.stdin.on("error", () => {});
    return child;
  }

  test("passes on the end of input, and output after it", async () => {
    expect(await run(["sh", "-c", "wc -c; echo after"], Buffer.alloc(300_000))).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^ *300000\nafter\n$/),
    });
  });

  test("fails when the connection breaks with no word, as in a crash", async () => {
    const sockets: Duplex[] = [];
    const relay = createServer((socket) => {
      const upstream = connect(node.port, "127.0.0.1");
      sockets.push(
        socket.on("error", () => {}),
        upstream.on("error", () => {}),
      );
      socket.pipe(upstream).pipe(socket);
    }).listen(0, "127.0.0.1");
    await once(relay, "listening");
    const point = (Port: number) =>
      cluster.kubectl([
        "patch",
        "node",
        node.name,
        "--subresource=status",
        "-p",
        JSON.stringify({ status: { daemonEndpoints: { kubeletEndpoint: { Port } } } }),
      ]);
    await point((relay.address() as { port: number }).port);
    onTestFinished(async () => void (await point(node.port), relay.close()));

    const started = nextExec(node);
    const child = start();
    (await started).stdout!.write("running");
    await once(child.stdout, "data");
    for (const socket of sockets) socket.destroy();
    expect((await once(child, "close"))[0]).toBe(1);
  });

  test("holds the backend back for a slow reader, and loses nothing", async () => {
    const chunk = Buffer.alloc(mebibyte);
    let written = 0;
    let reading = false;
    node.streams.exec = async (_pod, _container, _command, { stdout, signal }) => {
      for (; !reading && written < 500; written++) if (!stdout!.write(chunk)) await once(stdout!, "drain", { signal });
      return 3;
    };
    const child = start();
    await expect.poll(stalled(() => written)).toBe(true);
    expect(written).toBeLessThan(200);
    reading = true;
    let read = 0;
    child.stdout.on("data", (bytes) => (read += bytes.length));
    expect((await once(child, "close"))[0]).toBe(3);
    expect(read).toBe(written * mebibyte);
  });

  test("aborts the signal when the caller goes", async () => {
    const started = nextExec(node);
    const child = start("-i");
    const { signal } = await started;
    child.kill("SIGKILL");
    await expect.poll(() => signal.aborted).toBe(true);
  });

  test("attaches", async () => {
    node.streams.attach = async (_pod, container, { stdin, stdout }) =>
      void stdout!.write(`${container} ${await text(stdin!)}`);
    expect(await cluster.kubectl(["attach", "-i", "-q", ...node.target], { env, input: "hello" })).toBe("main hello");
  });

  test("says what the provider does not support", async () => {
    node.streams.exec = undefined;
    expect(await run(["x"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("provider test does not support exec"),
    });
  });
});

test.for(["v4.channel.k8s.io", "v4.base64.channel.k8s.io", "v5.channel.k8s.io"] as const)(
  "terminal sizes arrive through the API server over %s",
  async (protocol) => {
    const started = nextExec(node);
    const pod = node.pod.metadata.name;
    const exec = await webSocketExec(cluster, { namespace, pod, command: ["x"], protocol, stdin: true, tty: true });
    const { terminal, stderr } = await started;
    expect(stderr).toBeUndefined();
    const sizes: TerminalSize[] = [];
    exec.resize(80, 24);
    for await (const size of terminal!) {
      if (sizes.push(size) === 1) exec.resize(132, 50);
      else exec.socket.terminate();
    }
    expect(sizes).toEqual([
      { width: 80, height: 24 },
      { width: 132, height: 50 },
    ]);
  },
);
