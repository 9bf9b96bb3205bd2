import { once } from "node:events";
import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import { cluster } from "../../support/cluster.ts";
import { outputOf, useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { apiFromPod, applyAll, quick, runIndexedJob, service } from "../../support/host-network.ts";
import { condition } from "../../support/pods.ts";
import { freePort } from "../../support/ports.ts";

const node = useContainerNode({ network: "host" });
const exec = (pod: string, script: string) => node.pods.kubectl(["exec", pod, "--", "sh", "-c", script]);

describe.concurrent("under network: host", () => {
  test("the pods of an Indexed Job find each other by name", async () => {
    expect(await runIndexedJob(node)).toBe("sum 3\nsum 3\n");
  });

  test("names follow their endpoints while a pod runs, and its own lines stay", async () => {
    const { pods } = node;
    const slice = (address: string, ready: boolean) => ({
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: { name: "db", labels: { "kubernetes.io/service-name": "db" } },
      addressType: "IPv4",
      endpoints: [{ addresses: [address], hostname: "db-0", conditions: { ready } }],
    });
    const headless = service("db", { clusterIP: "None", selector: undefined });
    await applyAll(node, headless, slice("192.0.2.1", true), service("web", { ports: [{ port: 80 }] }));
    await pods.apply("reader", {
      ...quick,
      containers: [node.shell("printf '192.0.2.9 mine' >>/etc/hosts; sleep 600")],
    });
    await pods.ready("reader");
    const resolve = (...names: string[]) =>
      exec("reader", `for n in ${names.join(" ")}; do grep -E "^[^#].* $n( |$)" /etc/hosts | cut -d' ' -f1; done`);
    const forms = ["", `.${pods.namespace}`, `.${pods.namespace}.svc`, `.${pods.namespace}.svc.cluster.local`];
    const names = ["db", "db-0.db"].flatMap((name) => forms.map((form) => name + form));
    await eventually(() => resolve(...names)).toBe("192.0.2.1\n".repeat(8));
    const clusterIP = await pods.kubectl(["get", "service", "web", "-o", "jsonpath={.spec.clusterIP}"]);
    await eventually(() => resolve("web")).toBe(`${clusterIP}\n`);
    expect([await resolve("kubernetes"), await resolve("kubernetes.default")]).toEqual([
      "",
      expect.stringMatching(/\.1\n$/),
    ]);

    const hostsOf = (name: string, spec: object) => outputOf(node, name, "cat /etc/hosts", {}, spec);
    const [plain, peer] = await Promise.all([
      hostsOf("plain", { dnsPolicy: "Default" }),
      hostsOf("peer", { hostNetwork: true }),
    ]);
    expect(plain).not.toContain("db-0");
    expect([peer.includes(" db-0.db "), peer.includes(clusterIP)]).toEqual([true, false]);

    await applyAll(node, slice("192.0.2.2", true));
    await eventually(() => resolve("db-0.db", "mine")).toBe("192.0.2.2\n192.0.2.9\n");
    await applyAll(node, slice("192.0.2.2", false));
    await eventually(() => resolve("db-0.db", "db", "mine")).toBe("192.0.2.9\n");
  });

  test("a pod calls the API server at the address that farlet uses", async () => {
    expect(await apiFromPod(node, "caller")).toMatch(
      new RegExp(`^tcp://${new URL(cluster.server).host}\n.*"APIVersions"`, "s"),
    );
  });

  test("a neighbour answers neither a probe nor a hook, and a sidecar does", async ({ onTestFinished }) => {
    const { pods } = node;
    const port = await freePort();
    let calls = 0;
    const neighbour = createServer((_, response) => response.end()).on("connection", () => calls++);
    onTestFinished(() => void neighbour.close());
    await once(neighbour.listen(port, "127.0.0.1"), "listening");
    const httpGet = { host: "localhost", port };
    const server = node.shell(`until httpd -f -p 127.0.0.1:${port} 2>/dev/null; do sleep 0.1; done`, {
      name: "s",
      restartPolicy: "Always",
      securityContext: { runAsUser: 999 },
    });
    const readinessProbe = { tcpSocket: { port }, periodSeconds: 1, timeoutSeconds: 30 };
    await pods.apply("probed", {
      ...quick,
      initContainers: [server],
      containers: [node.shell("sleep 600", { readinessProbe, ports: [{ containerPort: port }] })],
    });
    const lifecycle = { postStart: { httpGet } };
    await pods.apply("hooked", {
      ...quick,
      restartPolicy: "Never",
      containers: [node.shell("sleep 600", { lifecycle })],
    });
    const told = async (name: string) =>
      (await pods.events(name)).map(({ reason, message }) => `${reason} ${message}`).join("\n");
    await eventually(() => told("probed")).toMatch(
      /PortInUse .*Unhealthy .*connection refused \(the listener .* is not this pod's/s,
    );
    await eventually(() => told("hooked")).toContain("FailedPostStartHook");
    expect([calls, condition(await pods.get("probed"), "Ready")?.status]).toEqual([0, "False"]);
    neighbour.close();
    await pods.ready("probed");
  });
});
