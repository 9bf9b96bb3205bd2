// Pods on their host's network, on a Slurm whose two hosts have no route to the API server.

import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { missingForFarHost, slurmWithTwoFarHosts } from "../../support/far-host.ts";
import { apiFromPod, quick, runIndexedJob } from "../../support/host-network.ts";
import { needs } from "../../support/interop.ts";
import { asNobody } from "../../support/nobody.ts";
import { callApi, curlImage } from "../../support/pod-network.ts";
import { condition } from "../../support/pods.ts";
import { freePort } from "../../support/ports.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const missing = missingForFarHost();

describe("under network: host", () => {
  const settings = { startSlurm: slurmWithTwoFarHosts, unwatched: true, provider: { network: "host" } };
  const node = (missing ? undefined : useSlurmNode(settings))!;
  const on = (partition: string) => ({ nodeSelector: { "kubernetes.io/hostname": `${node.prefix}-${partition}` } });

  test("the pods of an Indexed Job find each other by name on two hosts", async (context) => {
    needs(context, missing);
    expect(await runIndexedJob(node, { ports: [{ containerPort: 29500 }] })).toBe("sum 3\nsum 3\n");
    const addresses = await node.pods.kubectl(["get", "pods", "-l", "app=train", "-o", "jsonpath={..podIP}"]);
    expect(new Set(addresses.split(" ")).size).toBe(2);
  });

  test("a pod calls the API server through farlet, with a certificate that verifies", async (context) => {
    needs(context, missing);
    expect(await apiFromPod(node, "relayed")).toMatch(/^tcp:\/\/kubernetes\.default\.svc:\d+\n.*"APIVersions"/s);
  });

  test("the way through farlet carries many calls, outlasts a restart, and is closed to other accounts", async (context) => {
    needs(context, missing);
    const { pods, slurm } = node;
    const script = `echo $KUBERNETES_SERVICE_PORT; while sleep 0.2; do ${callApi()} | grep -c APIVersions; done`;
    await pods.apply("client", {
      ...quick,
      ...on("far"),
      containers: [node.shell(script, { image: await curlImage(node) })],
    });
    await pods.ready("client");
    const many = `for i in $(seq 20); do ${callApi()} & done | grep -c APIVersions`;
    expect(await pods.kubectl(["exec", "client", "--", "sh", "-c", many])).toBe("20\n");

    const lines = async () => (await pods.tryKubectl(["logs", "client"])).stdout.trim().split("\n");
    const [port] = await lines();
    const curl = ["sh", "-c", `curl -sk -o /dev/null -w '%{http_code}' https://127.0.0.1:${port}/readyz; true`];
    expect([slurm.far.exec(...curl), slurm.far.exec("setpriv", ...asNobody, ...curl)]).toEqual(["200", "000"]);

    await node.farlet.kill().then(node.start);
    await eventually(async () => (await lines()).length).toBeGreaterThan(1);
    const before = (await lines()).length;
    await eventually(async () => (await lines()).slice(before).slice(-2)).toEqual(["1", "1"]);
    await pods.kubectl(["delete", "pod", "client"]);
  });

  test("a neighbour does not answer a probe, and a server on another host does", async (context) => {
    needs(context, missing);
    const { pods, slurm } = node;
    const port = await freePort();
    const apply = (name: string, script: string, host?: string, spec = on("far")) => {
      const readinessProbe = { tcpSocket: { host, port }, periodSeconds: 1, timeoutSeconds: 30 };
      return node.run(name, "", "--mem=10", {
        ...quick,
        ...spec,
        containers: [node.shell(script, { readinessProbe })],
      });
    };
    await apply("owner", `httpd -f -p ${slurm.far.address}:${port}`);
    await pods.ready("owner");
    await Promise.all([apply("idle", "sleep 600"), apply("remote", "sleep 600", slurm.far.address, on("farther"))]);
    await pods.ready("remote");
    await eventually(async () => JSON.stringify(await pods.events("idle"))).toContain("is not this pod's");
    expect(condition(await pods.get("idle"), "Ready")?.status).toBe("False");
  });
});
