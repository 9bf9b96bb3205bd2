import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { lockHolder } from "../../../src/host/lock.ts";
import { identify } from "../../../src/host/process-identity.ts";
import { cluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { useHostNode } from "../../support/host-fixture.ts";
import { webSocketExec } from "../../support/kubelet-port.ts";
import { mailbox, untilRead } from "../../support/mailbox.ts";
import { firstContainer, shell } from "../../support/pods.ts";

const host = useHostNode();

beforeAll(async () => {
  await host.pods.apply("idle", { containers: [shell("exec sleep 600", { env: [{ name: "WHO", value: "idle" }] })] });
  await host.pods.ready("idle");
});

function collect(stream: NodeJS.ReadableStream) {
  let text = "";
  stream.on("data", (chunk) => (text += chunk));
  return () => text;
}

describe.concurrent("exec", () => {
  // The idle timeouts that this guards against are Node.js's own, so it has to take this long.
  test("lasts through more than a minute of silence", async () => {
    const result = await host.pods.tryKubectl(["exec", "idle", "--", "sh", "-c", "sleep 65; echo awake; exit 3"]);
    expect(result).toMatchObject({ code: 3, stdout: "awake\n" });
  });

  const viaKubectl = (websockets: boolean) => (script: string, outputBytes?: number, input?: Buffer) => {
    const { wait, onOutput } = untilRead(outputBytes ?? 0);
    const command = ["sh", "-c", outputBytes ? `${script}; ${wait}` : script];
    const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: `${websockets}` };
    return host.pods.tryKubectl(["exec", ...(input ? ["-i"] : []), "idle", "--", ...command], { input, env, onOutput });
  };
  const viaV4 = async (script: string) =>
    (await webSocketExec(cluster, { namespace: host.pods.namespace, pod: "idle", command: ["sh", "-c", script] }))
      .result;
  const paths = { translated: viaKubectl(true), SPDY: viaKubectl(false), "v4 WebSocket": viaV4 };

  test.for(Object.entries(paths))("gives exit codes, separate outputs and large binary data: %s", async ([, exec]) => {
    expect(await exec("echo $WHO >/dev/stdout; echo aside >/dev/stderr")).toMatchObject({
      code: 0,
      stdout: "idle\n",
      stderr: "aside\n",
    });
    expect((await exec("exit 42")).code).toBe(42);
    expect((await exec("kill -9 $$")).code).toBe(137);
    const file = mailbox().path("random");
    const { bytes } = await exec(`head -c 11000000 /dev/urandom | tee ${file}`, 11_000_000);
    expect([bytes.length, bytes.equals(readFileSync(file))]).toEqual([11_000_000, true]);
  });

  test.for([true, false])("carries input to its end (WebSockets: %s)", async (websockets) => {
    const input = randomBytes(11_000_000);
    const { code, bytes } = await viaKubectl(websockets)("cat /dev/stdin", input.length, input);
    expect([code, bytes.equals(input)]).toEqual([0, true]);
  });

  test("names a program that does not exist", async () => {
    const { code, stderr } = await host.pods.tryKubectl(["exec", "idle", "--", "no-such-program"]);
    expect([code, stderr]).toEqual([1, expect.stringContaining('"no-such-program": executable file not found')]);
  });

  test("ends the command when the caller goes away", async () => {
    const box = mailbox();
    const kubectl = host.pods.spawnKubectl([
      "exec",
      "idle",
      "--",
      "sh",
      "-c",
      `echo $$ >${box.path("pid")}; exec sleep 600`,
    ]);
    await eventually(() => box.lines("pid")).toHaveLength(1);
    kubectl.kill("SIGKILL");
    await eventually(() => identify(box.pid("pid"))).toBeUndefined();
  });

  test("holds the command back for a reader that does not read", async () => {
    const box = mailbox();
    const script = `echo $$ >${box.path("pid")}; exec cat /dev/zero`;
    const kubectl = host.pods.spawnKubectl(["exec", "idle", "--", "sh", "-c", script]);
    await eventually(() => box.lines("pid")).toHaveLength(1);
    const written: number[] = [];
    const sample = () => Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${box.pid("pid")}/io`, "utf8"))![1]);
    const standsStill = () => written.push(sample()) >= 20 && written.at(-1)! > 0 && written.at(-1) === written.at(-20);
    await eventually(standsStill).toBe(true);
    expect(written.at(-1)).toBeLessThan(128 * 1024 * 1024);
    kubectl.kill("SIGKILL");
    await once(kubectl, "exit");
  });

  test("does not exit 0 when the supervisor is lost, and the container goes with it", async () => {
    const { pods, farlet, node } = host;
    const box = mailbox();
    const script = `echo $$$$ >>${box.path("pids")}; exec sleep 600`;
    const { metadata } = await pods.apply("orphaned", { restartPolicy: "Never", containers: [shell(script)] });
    await pods.ready("orphaned");
    const exec = pods.tryKubectl([
      "exec",
      "orphaned",
      "--",
      "sh",
      "-c",
      `echo $$ >>${box.path("pids")}; exec sleep 600`,
    ]);
    await eventually(() => box.lines("pids")).toHaveLength(2);
    process.kill(lockHolder(join(farlet.stateDir, "providers", node, "pods", metadata.uid), "lock")!.pid, "SIGKILL");

    expect(await exec).toMatchObject({ code: 1, stderr: expect.stringContaining("was lost") });
    const ended = await pods.phase("orphaned", "Failed");
    expect(firstContainer(ended)?.state?.terminated).toMatchObject({ exitCode: 137, reason: "ContainerStatusUnknown" });
    expect(box.lines("pids").map((pid) => identify(Number(pid)))).toEqual([undefined, undefined]);
  });
});

describe.concurrent("logs", () => {
  test("take every option", async () => {
    const { pods } = host;
    await pods.apply("counting", { restartPolicy: "Never", containers: [shell("seq 1 4; sleep 1.1; echo late >&2")] });
    await pods.phase("counting", "Succeeded");
    const logs = (...args: string[]) => pods.logs("counting", ...args);
    expect(await logs()).toBe("1\n2\n3\n4\nlate\n");
    expect(await logs("--tail=2")).toBe("4\nlate\n");
    expect(await logs("--tail=0")).toBe("");
    expect(await logs("--limit-bytes=3")).toBe("1\n2");
    expect(await logs("--since=1h", "--follow")).toBe("1\n2\n3\n4\nlate\n");
    const last = await logs("--timestamps", "--tail=1");
    expect(last).toMatch(/^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z late\n$/);
    expect(await logs(`--since-time=${last.split(" ")[0]}`)).toMatch(/^(.*\n)*late\n$/);
    expect(await logs("--since-time=2999-01-01T00:00:00Z")).toBe("");
    expect((await pods.tryKubectl(["logs", "counting", "--previous"])).stderr).toContain(
      "previous terminated container",
    );
  });

  test("are followed to the container's end, and a follower that leaves frees its reader", async () => {
    const { pods, farlet } = host;
    const box = mailbox();
    const { metadata } = await pods.apply("followed", {
      restartPolicy: "Never",
      containers: [shell(`echo one; ${box.wait("go")}; printf two`)],
    });
    await pods.ready("followed");
    const openLogs = () =>
      readdirSync(`/proc/${farlet.child!.pid}/fd`).filter((fd) => {
        try {
          return readlinkSync(`/proc/${farlet.child!.pid}/fd/${fd}`).includes(`${metadata.uid}/logs`);
        } catch {
          return false;
        }
      });
    const [staying, leaving] = [
      pods.spawnKubectl(["logs", "-f", "followed"]),
      pods.spawnKubectl(["logs", "-f", "followed"]),
    ];
    const output = collect(staying.stdout);
    await eventually(output).toBe("one\n");
    await eventually(openLogs).toHaveLength(2);
    leaving.kill("SIGKILL");
    await eventually(openLogs).toHaveLength(1);

    const closed = once(staying, "close");
    box.open("go");
    expect([(await closed)[0], output()]).toEqual([0, "one\ntwo"]);
  });
});
