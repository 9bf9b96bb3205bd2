// What exec, attach and port-forward must do on any node that runs real containers.

import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import type { Container } from "../../src/kube/api/types.ts";
import { cluster, type Cluster } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { webSocketExec } from "./kubelet-port.ts";
import type { Workspace } from "./pods.ts";
import { freePort } from "./ports.ts";
import { kubectlOnTerminal } from "./terminal.ts";

interface Fixture {
  pods: Workspace;
  /** Default: the shared cluster. */
  plane?: Cluster;
  shell(script: string, more?: Partial<Container>): Container;
}

const sha256 = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");
const over = (websockets: boolean) => ({
  KUBECTL_REMOTE_COMMAND_WEBSOCKETS: `${websockets}`,
  KUBECTL_PORT_FORWARD_WEBSOCKETS: `${websockets}`,
});

/** Prints the size of its terminal whenever that changes, and exits 42 at a line of input. */
const sizeReporter = `exec 3<&0; while sleep 0.1; do s=$(stty size <&3); [ "$s" = "$l" ] || echo "size $s."; l=$s; done &
tty; read line; exit 42`;

export function testStreams(node: Fixture) {
  // nc's backlog is 2, and the kernel may reset a connection beyond it. So each test has servers of its own.
  const programs = ["sha256sum", "sha256sum", "tr a-z A-Z"];
  const allPorts: number[] = [];
  beforeAll(async () => {
    while (allPorts.length < 2 * programs.length) allPorts.push(await freePort());
    const servers = allPorts.map((port, index) => `nc -ll -p ${port} -e ${programs[index % programs.length]} &`);
    const command = ["sh", "-c", allPorts.map((port) => `nc localhost ${port}`).join(" && ")];
    const startupProbe = { exec: { command }, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 60 };
    await node.pods.apply("served", { containers: [node.shell(`${servers.join(" ")} wait`, { startupProbe })] });
    await node.pods.ready("served");
  });

  describe.concurrent("exec", () => {
    const viaKubectl = (websockets: boolean) => (script: string, input?: Buffer) =>
      node.pods.tryKubectl(["exec", "-i", "served", "--", "sh", "-c", script], { input, env: over(websockets) });
    const openV4 = (script: string, tty = false) => {
      const { namespace } = node.pods;
      return webSocketExec(node.plane ?? cluster, {
        namespace,
        pod: "served",
        command: ["sh", "-c", script],
        tty,
        stdin: tty,
      });
    };
    const viaV4 = async (script: string) => (await openV4(script)).result;
    const paths = { translated: viaKubectl(true), SPDY: viaKubectl(false), "v4 WebSocket": viaV4 };

    test.for(Object.entries(paths))("gives exit codes and separate outputs: %s", async ([, exec]) => {
      const result = await exec("hostname >/dev/stdout; echo aside >/dev/stderr");
      expect(result).toMatchObject({ code: 0, stdout: "served\n", stderr: "aside\n" });
      expect([(await exec("exit 42")).code, (await exec("kill -9 $$")).code]).toEqual([42, 137]);
    });

    test("carries 11 MB in, to the end of input, and out again", async () => {
      const input = randomBytes(11_000_000);
      expect((await paths.translated("tee /tmp/big | sha256sum", input)).stdout).toContain(sha256(input));
      expect(sha256((await paths.SPDY("cat /tmp/big")).bytes)).toBe(sha256(input));
      expect(sha256((await viaV4("cat /tmp/big")).bytes)).toBe(sha256(input));
    });

    test.for([true, false])("resizes a terminal (WebSockets: %s)", async (websockets) => {
      const args = ["-n", node.pods.namespace, "exec", "-it", "served", "--", "sh", "-c", sizeReporter];
      const terminal = await kubectlOnTerminal(node.plane ?? cluster, args, over(websockets));
      await eventually(terminal.output).toMatch(/\/dev\/pts\/\d/);
      for (const [width, height] of [
        [100, 30],
        [132, 43],
      ]) {
        terminal.resize(width, height);
        await eventually(terminal.output).toContain(`size ${height} ${width}.`);
      }
      terminal.write("\r");
      expect(await terminal.exited).toBe(42);
    });

    test("resizes a terminal over a v4 WebSocket", async () => {
      const exec = await openV4(sizeReporter, true);
      exec.resize(90, 25);
      await eventually(() => exec.read(1).toString()).toContain("size 25 90.");
      exec.write("\r");
      expect((await exec.result).code).toBe(42);
    });

    test("attaches to a container's terminal, which follows its size and takes Ctrl-C", async () => {
      const script = `trap "exit 7" INT; ${sizeReporter}`;
      const containers = [node.shell(script, { stdin: true, tty: true })];
      await node.pods.apply("attached", { restartPolicy: "Never", containers });
      await node.pods.ready("attached");
      const terminal = await kubectlOnTerminal(node.plane ?? cluster, [
        "-n",
        node.pods.namespace,
        "attach",
        "-it",
        "attached",
      ]);
      let width = 80;
      await eventually(() => (terminal.resize(width++, 50), terminal.output())).toMatch(/size 50 \d+\./);
      terminal.write("\x03");
      const { status } = await node.pods.phase("attached", "Failed");
      expect(status?.containerStatuses?.[0].state?.terminated?.exitCode).toBe(7);
      expect(await terminal.exited).toBe(0);
    });
  });

  test.concurrent.for([true, false])(
    "port-forward carries parallel connections, half-close and several ports (WebSockets: %s)",
    async (websockets, { onTestFinished }) => {
      const ports = websockets ? allPorts.slice(0, programs.length) : allPorts.slice(programs.length);
      const args = ["port-forward", "--address=127.0.0.1", "served", ...ports.map((port) => `:${port}`)];
      const kubectl = node.pods.spawnKubectl(args, { env: over(websockets) });
      const closed = once(kubectl, "close");
      onTestFinished(async () => {
        kubectl.kill();
        await closed;
      });
      let said = "";
      kubectl.stdout.on("data", (chunk) => (said += chunk));
      await eventually(() => said.match(/Forwarding.*\n/g) ?? []).toHaveLength(ports.length);
      const ask = (port: number, question: Uint8Array | string) => {
        const local = Number(new RegExp(`:(\\d+) -> ${port}`).exec(said)![1]);
        return text(connect({ host: "127.0.0.1", port: local, allowHalfOpen: true }).end(question));
      };
      const inputs = Array.from({ length: 4 }, () => randomBytes(500_000));
      const answers = await Promise.all([
        ...inputs.map((input, i) => ask(ports[i % 2], input)),
        ask(ports[2], "quiet"),
      ]);
      expect(answers).toEqual([...inputs.map((input) => `${sha256(input)}  -\n`), "QUIET"]);
    },
  );
}
