import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http2";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lockHolder } from "../../../src/host/lock.ts";
import { isAlive } from "../../../src/host/process-identity.ts";
import { subordinateIds } from "../../../src/host/subordinate-ids.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { findCgroupParents } from "../../../src/pods/supervisor/cgroups/parents.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { testStreams } from "../../support/container-streams.ts";
import { eventually } from "../../support/eventually.ts";
import { firstContainer } from "../../support/pods.ts";
import { freePort, listenOnAnyPort } from "../../support/ports.ts";
import { processesNaming, withDescendants } from "../../support/processes.ts";

const node = useContainerNode({ maxRestartDelay: "1s", logs: { maxSize: "64Ki", maxFiles: 3 }, hostPaths: ["/dev"] });
const cgroups = findCgroupParents();

const folderOf = ({ metadata }: Pod) => join(node.farlet.stateDir, "providers", node.node, "pods", metadata.uid);
const supervisorOf = (pod: Pod) => lockHolder(folderOf(pod), "lock")!.pid;
const warnings = async (name: string) =>
  (await node.pods.events(name)).filter(({ reason }) => reason === "FieldIgnored").map(({ message }) => message);

testStreams(node);

describe.concurrent("a container", () => {
  test("gets every variable as it is, and no program of the host does", async () => {
    const values = {
      LD_PRELOAD: "/no/such.so",
      APPTAINER_BIND: "/:/host",
      APPTAINER_NAME: "mine",
      "a.b c": "$(touch x) `y` \\",
      UID: "'\"\n,=é",
      HOME: "/elsewhere",
      SECRET: "kept-from-the-host",
    };
    const env = Object.entries(values).map(([name, value]) => ({ name, value }));
    const pod = await node.pods.apply("verbatim", { containers: [node.shell("", { command: ["sleep", "600"], env })] });
    await node.pods.ready("verbatim");
    const entries = env.map(({ name, value }) => `${name}=${value}`);
    for (const file of ["/proc/1/environ", "/proc/self/environ"]) {
      const environ = await node.pods.kubectl(["exec", "verbatim", "--", "cat", file]);
      expect(environ.split("\0")).toEqual(expect.arrayContaining(entries));
    }
    const holders = withDescendants([supervisorOf(pod)])
      .filter((one) => {
        try {
          return readFileSync(`/proc/${one.pid}/environ`).includes(values.SECRET);
        } catch (error) {
          // What served an exec may end only now.
          if (isAlive(one)) throw error;
        }
      })
      .map(({ pid }) => readFileSync(`/proc/${pid}/cmdline`, "utf8"));
    expect(holders).toEqual(["sleep\x00600\0"]);
    expect(processesNaming(values.SECRET)).toEqual([]);
  });

  test("cannot undo its mounts, or see or change the host", async () => {
    const token = "/var/run/secrets/kubernetes.io/serviceaccount";
    const attempts = [
      `mount -o remount,rw ${token}`,
      `umount /etc/hosts`,
      `unshare -Urm sh -c "mount -o remount,bind,rw ${token}"`,
      "cat /proc/sys/vm/swappiness >/proc/sys/vm/swappiness",
      `ls ${node.farlet.stateDir}`,
      "ls /proc/self/fd/4",
    ];
    const script = attempts.map((attempt, index) => `(${attempt}) >/dev/null 2>&1 && echo ${index};`).join("");
    await node.pods.apply("confined", { restartPolicy: "Never", containers: [node.shell(`${script} echo none`)] });
    await node.pods.phase("confined", "Succeeded");
    expect(await node.pods.logs("confined")).toBe("none\n");
  });

  test("has the devices of every OCI container", async () => {
    const script = `for name in null zero full random urandom tty ptmx; do test -c /dev/$name || echo no $name; done
      dd if=/dev/zero of=/dev/full count=1 2>&1 | grep -o 'No space left'`;
    await node.pods.apply("devices", { restartPolicy: "Never", containers: [node.shell(script)] });
    await node.pods.phase("devices", "Succeeded");
    expect(await node.pods.logs("devices")).toBe("No space left\n");
  });

  test("has the identity and confinement that it asks for, and is warned of the rest", async () => {
    const securityContext = {
      runAsUser: 1234,
      runAsGroup: 56,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
      seLinuxOptions: { level: "s0" },
    };
    const script = "id -u; id -g; touch /tmp/x; grep -E 'CapBnd|NoNewPrivs' /proc/self/status";
    await node.pods.apply("secured", {
      restartPolicy: "Never",
      containers: [node.shell(`exec 2>&1; ${script}`, { securityContext })],
    });
    await node.pods.phase("secured", "Succeeded");
    expect(await node.pods.logs("secured")).toMatch(
      new RegExp(`^1234\n56\n.*Read-only file system\nCapBnd:\t0+\nNoNewPrivs:\t${subordinateIds() ? 0 : 1}\n$`),
    );
    await eventually(() => warnings("secured")).toEqual([expect.stringContaining("securityContext.seLinuxOptions")]);
  });

  test("is held to its memory limit, or warned that it is not", async () => {
    const resources = { limits: { memory: "32Mi" } };
    const container = node.shell("exec dd if=/dev/zero of=/dev/null bs=200M count=1", { resources });
    const { metadata } = await node.pods.apply("hungry", { restartPolicy: "Never", containers: [container] });
    const ended = await node.pods.phase("hungry", cgroups.memory ? "Failed" : "Succeeded");
    if (cgroups.memory) {
      expect(firstContainer(ended)?.state?.terminated).toMatchObject({ reason: "OOMKilled", exitCode: 137 });
      expect(readdirSync(cgroups.memory).filter((name) => name.includes(metadata.uid))).toEqual([]);
    } else await eventually(() => warnings("hungry")).toEqual([expect.stringContaining("limits.memory is ignored")]);
  });

  test("is held to its CPU limit, in an exec too, or warned that it is not", async () => {
    const container = node.shell("sleep 600", { resources: { limits: { cpu: "50m" } } });
    const { metadata } = await node.pods.apply("busy", { containers: [container] });
    await node.pods.ready("busy");
    if (!cgroups.cpu)
      return eventually(() => warnings("busy")).toEqual([expect.stringContaining("limits.cpu is ignored")]);
    await node.pods.kubectl(["exec", "busy", "--", "sh", "-c", "for i in $(seq 30000); do :; done"]);
    const stat = readFileSync(join(cgroups.cpu, `farlet-${metadata.uid}-c-0`, "cpu.stat"), "utf8");
    expect(stat).toMatch(/nr_throttled [1-9]/);
  });

  test("is ready while its gRPC health service says so", async ({ onTestFinished }) => {
    const asked = new Set<string>();
    let serving = true;
    const server = createServer((request, response) => {
      request.once("data", (message) => {
        asked.add(`${request.url} ${message.subarray(7)}`);
        response.writeHead(200, { "content-type": "application/grpc" }).addTrailers({ "grpc-status": "0" });
        response.end(Buffer.of(0, 0, 0, 0, 2, 8, serving ? 1 : 2));
      });
    });
    onTestFinished(() => void server.close());
    const grpc = { port: await freePort(), service: "shop" };
    const relay = `nc -ll -p ${grpc.port} -e nc 127.0.0.1 ${await listenOnAnyPort(server)}`;
    const readinessProbe = { grpc, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 30 };
    await node.pods.apply("grpc", { hostNetwork: true, containers: [node.shell(relay, { readinessProbe })] });
    await node.pods.ready("grpc");
    serving = false;
    await node.pods.ready("grpc", "False");
    expect([...asked]).toEqual(["/grpc.health.v1.Health/Check shop"]);
  });

  test("on the host's network, is warned of a port that is in use", async () => {
    const ports = [Number(node.registry.host.split(":")[1]), 1].map((containerPort) => ({ containerPort }));
    await node.pods.apply("clash", { hostNetwork: true, containers: [node.shell("sleep 600", { ports })] });
    const clashes = async () => (await node.pods.events("clash")).filter(({ reason }) => reason === "PortInUse");
    await eventually(clashes).toMatchObject([{ message: expect.stringContaining(`Port ${ports[0].containerPort} `) }]);
  });

  test("can be deleted while an exec in it is stopped", async () => {
    const { pods } = node;
    await pods.apply("stopped", { containers: [node.shell("trap exit TERM; sleep 600 & wait")] });
    await pods.ready("stopped");
    const exec = pods.tryKubectl(["exec", "stopped", "--", "sh", "-c", "kill -STOP $$"]);
    await eventually(() => pods.kubectl(["exec", "stopped", "--", "ps", "-o", "stat"])).toMatch(/^T/m);
    await pods.kubectl(["delete", "pod", "stopped"]);
    await exec;
  });

  test("restarts although a debugging container waits for a volume", async () => {
    const { pods } = node;
    const volumes = [{ name: "v", hostPath: { path: "/dev/farlet-absent", type: "Directory" } }];
    await pods.apply("debugged", { volumes, containers: [node.shell("until [ -e /end ]; do sleep 0.1; done")] });
    await pods.ready("debugged");
    const ephemeralContainers = [node.shell("", { name: "d", volumeMounts: [{ name: "v", mountPath: "/v" }] })];
    await pods.client.patch(
      resources.pods,
      { namespace: pods.namespace, name: "debugged" },
      { spec: { ephemeralContainers } },
      {
        type: "merge",
        subresource: "ephemeralcontainers",
      },
    );
    await eventually(async () => (await pods.events("debugged")).map(({ reason }) => reason)).toContain("FailedMount");
    await pods.tryKubectl(["exec", "debugged", "-c", "c", "--", "touch", "/end"]);
    await pods.until("debugged", (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready);
  });

  test("that goes round the scheduler and asks for more than the node has is rejected", async () => {
    const containers = [node.shell("", { resources: { requests: { "ephemeral-storage": "1Ei" } } })];
    await node.pods.apply("greedy", { nodeName: node.node, containers });
    const { status } = await node.pods.phase("greedy", "Failed");
    expect(status).toMatchObject({ reason: "OutOfephemeral-storage", message: expect.stringContaining("rejected") });
  });

  test("has its log rotated, and the newest lines kept", async () => {
    const script = "for i in $(seq 0 39); do seq $((i * 500 + 1)) $((i * 500 + 500)); sleep 0.01; done";
    const pod = await node.pods.apply("chatty", { restartPolicy: "Never", containers: [node.shell(script)] });
    await node.pods.phase("chatty", "Succeeded");
    const lines = (await node.pods.logs("chatty")).trimEnd().split("\n").map(Number);
    expect(lines[0]).toBeGreaterThan(1);
    expect(lines).toEqual(lines.map((_, index) => 20_001 - lines.length + index));
    expect(readdirSync(join(folderOf(pod), "logs/c")).filter((name) => name.endsWith(".log")).length).toBeLessThan(4);
  });
});

describe("while farlet is down", () => {
  test("probes and restarts go on, and a killed supervisor leaves no container", async () => {
    const { pods, farlet } = node;
    const livenessProbe = { exec: { command: ["test", "!", "-e", "/tmp/sick"] }, periodSeconds: 1, timeoutSeconds: 60 };
    const script =
      "trap 'touch /tmp/sick' USR1; trap exit TERM; setsid sleep 601 & echo up; while sleep 0.1; do :; done";
    const probed = await pods.apply("probed", {
      containers: [node.shell(`: probed-${node.node}; ${script}`, { livenessProbe })],
    });
    const killed = await pods.apply("killed", { containers: [node.shell(script)] });
    await Promise.all([pods.ready("probed"), pods.ready("killed")]);
    for (const name of ["probed", "killed"]) await eventually(() => pods.logs(name)).toBe("up\n");
    await farlet.kill();

    const ofKilled = withDescendants([supervisorOf(killed)]);
    expect(ofKilled.length).toBeGreaterThan(3);
    process.kill(supervisorOf(killed), "SIGKILL");
    await eventually(() => ofKilled.filter(isAlive)).toEqual([]);
    // A child has the shell's command line until it has become `sleep`, and comes after it here.
    const named = processesNaming(`probed-${node.node}`);
    const first = withDescendants([supervisorOf(probed)]).find(({ pid }) => named.includes(pid))!;
    process.kill(first.pid, "SIGUSR1");
    await eventually(() => existsSync(join(folderOf(probed), "logs/c/1.0.log"))).toBe(true);

    await farlet.start();
    for (const name of ["probed", "killed"]) {
      await pods.until(name, (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready);
    }
  });
});
