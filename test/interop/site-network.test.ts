// The pod network at a site with two compute hosts, which reach each other and the login host, and not the API server.

import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { findHelper } from "../../src/host/helpers/find.ts";
import type { Container, Pod } from "../../src/kube/api/types.ts";
import { packetsSent } from "../../src/pods/supervisor/network/direct-paths.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import {
  callApi,
  curlImage,
  expectRolloutFailsNoRequest,
  hubProcesses,
  webServer,
  webService,
} from "../support/pod-network.ts";
import { condition, firstContainer } from "../support/pods.ts";
import { useSite } from "../support/slurm-node.ts";

const missing = missingForFarHost();

describe.skipIf(missing && !process.env.CI)("an ordinary user's pods on two compute hosts", () => {
  const node = useSite();
  let [server, client]: Pod[] = [];
  const ip = (pod: Pod) => pod.status!.podIP!;
  const run = async (script: string) => {
    const { stdout, stderr } = await node.pods.tryKubectl(["exec", "client", "--", "sh", "-c", script]);
    return (stdout + stderr).trim();
  };
  const call = (host: string) => run(`curl -sS -m 15 http://${host}/cgi-bin/who`);

  function applyOn(host: string, name: string, container: Container, more: object = {}) {
    const nodeSelector = { "kubernetes.io/hostname": `${node.prefix}-${host}` };
    const spec = { nodeSelector, terminationGracePeriodSeconds: 1, containers: [container], ...more };
    return node.pods.apply(name, spec, { labels: { app: name } });
  }

  beforeAll(async () => {
    node.slurm.farther.exec(
      "sh",
      "-ec",
      "printf 'nameserver 127.0.0.53\\nsearch site.test\\n' >/dev/shm/resolv.conf; mount --bind /dev/shm/resolv.conf /etc/resolv.conf",
    );
    await node.pods.kubectl(["apply", "-f", "-"], { input: webService("web", { app: "server" }) });
    await applyOn("far", "server", webServer(node));
    await applyOn("farther", "client", node.shell("sleep 3600", { image: await curlImage(node) }));
    [server, client] = await Promise.all(["server", "client"].map((name) => node.pods.ready(name)));
  });

  test("reach each other, their Service and the API server", async () => {
    expect([server, client].map(({ metadata }) => metadata.annotations?.["slurm.farlet.io/host"])).toEqual([
      "far",
      "farther",
    ]);
    expect(await call(ip(server))).toBe(`server ${ip(client)}`);
    await eventually(() => call("web:8080")).toBe(`server ${ip(client)}`);
    expect(await run(callApi("kubernetes.default.svc"))).toContain('"kind": "APIVersions"');
  });

  test("are out of reach of the site's accounts", () => {
    const tryCurl = 'curl -s -m 5 --noproxy "*" "http://$0/"; echo $?';
    for (const host of ["127.0.0.1", node.slurm.far.address, ip(server)])
      expect(node.slurm.far.exec("sh", "-c", tryCurl, host)).toBe("7\n");
  });

  test("ask their own host's resolver for other names, and reach what that host does", async () => {
    const { far, farther } = node.slurm;
    const flags =
      "--no-daemon --conf-file=/dev/null --no-hosts --no-resolv --bind-interfaces --listen-address=127.0.0.53";
    const names = ["--local=/#/", `--host-record=licence.site.test,${far.address}`];
    const serve = `require("http").createServer((request, response) => response.end(request.socket.remoteAddress)).listen(8000, "0.0.0.0")`;
    // Each ends with its host.
    for (const [program, ...args] of [
      [...farther.command, findHelper("dnsmasq"), ...flags.split(" "), ...names],
      [...far.command, process.execPath, "-e", serve],
    ])
      spawn(program, args, { stdio: "ignore" }).unref();
    await eventually(() => run("curl -sS -m 15 http://licence:8000/")).toBe(farther.address);
  });

  test("take a direct path once they are busy, keep their Service, and return to the hub when that path breaks", async () => {
    const { coredns } = hubProcesses(node.farlet.stateDir, node.prefix);
    const throughHub = () => packetsSent(readFileSync(`/proc/${coredns!.pid}/net/dev`, "utf8"), "peers0");
    const flow = `while :; do dd if=/dev/zero bs=64k count=16 2>/dev/null; sleep 0.05; done | nc ${ip(server)} 7 | while [ "$(head -c 4000000 | wc -c)" = 4000000 ]; do echo more; done`;
    await applyOn("farther", "bulk", node.shell(flow), { restartPolicy: "Never" });
    await node.pods.ready("bulk");
    const lines = async () => (await node.pods.logs("bulk")).split("\n").length;
    /** The packets that the hub passes on while at least 4 MB go each way. */
    async function whileFlowing() {
      const [packets, before] = [throughHub(), await lines()];
      await eventually(lines).toBeGreaterThan(before + 1);
      return throughHub() - packets;
    }
    await eventually(whileFlowing).toBeLessThan(20);
    const fromBulk = await node.pods.kubectl(["exec", "bulk", "--", "wget", "-qO-", "http://web:8080/cgi-bin/who"]);
    expect(fromBulk).toBe(`server ${ip((await node.pods.get("bulk"))!)}\n`);

    const { far, farther } = node.slurm;
    farther.exec("ip", "route", "add", "blackhole", far.address);
    await eventually(whileFlowing).toBeGreaterThan(100);
    farther.exec("ip", "route", "delete", "blackhole", far.address);
    await node.pods.kubectl(["delete", "pod", "bulk"]);
  });

  test("fail no request in a rolling update", () => expectRolloutFailsNoRequest(node));

  test("wait on a host without tun, and they and their node say why", async () => {
    const { far } = node.slurm;
    far.exec("mount", "-t", "tmpfs", "tmpfs", "/dev/net");
    await applyOn("far", "held", node.shell("sleep 3600"));
    const message = expect.stringMatching(/^On far, \/dev\/net\/tun does not open .*"network: host"$/);
    await eventually(async () => firstContainer(await node.pods.get("held"))?.state?.waiting).toEqual({
      reason: "NetworkNotReady",
      message,
    });
    const onNode = async () => condition(await node.getNode("far"), "farlet.io/JobNetworkUnavailable");
    await eventually(onNode).toMatchObject({ status: "True", message });
    far.exec("umount", "/dev/net");
    await node.pods.ready("held");
    await eventually(onNode).toBeUndefined();
  });
});
