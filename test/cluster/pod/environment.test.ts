import { describe, expect, test } from "vitest";
import type { Container } from "../../../src/kube/api/types.ts";
import { eventually } from "../../support/eventually.ts";
import { useHostNode } from "../../support/host-fixture.ts";
import { firstContainer, shell } from "../../support/pods.ts";

const host = useHostNode();

/** The environment that the container's process really has. */
async function environmentOf(name: string, container: Partial<Container>, metadata?: object) {
  const containers = [{ name: "c", image: "none", command: ["env", "-0"], ...container }];
  await host.pods.apply(name, { restartPolicy: "Never", containers }, metadata);
  await host.pods.phase(name, "Succeeded");
  const entries = (await host.pods.logs(name)).split("\0").filter(Boolean);
  return Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s, 2)));
}

describe.concurrent("a container's environment", () => {
  test("holds nothing of farlet's own", async () => {
    const names = Object.keys(await environmentOf("clean", {})).filter((name) => !/_(SERVICE|PORT)/.test(name));
    expect(names.sort()).toEqual(["FARLET_CONTAINER_ID", "HOME", "HOSTNAME", "PATH"]);
  });

  test("has addresses, fields and resources from the downward API", async () => {
    const field = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
    const env = [
      field("POD_IP", "status.podIP"),
      field("HOST_IP", "status.hostIP"),
      field("NODE", "spec.nodeName"),
      field("TIER", "metadata.labels['tier']"),
      { name: "MILLICORES", valueFrom: { resourceFieldRef: { resource: "requests.cpu", divisor: "1m" } } },
      { name: "NODE_CORES", valueFrom: { resourceFieldRef: { resource: "limits.cpu" } } },
      { name: "URL", value: "http://$(POD_IP):80/$$(TIER)/$(UNKNOWN)" },
    ];
    const resources = { requests: { cpu: "250m" } };
    expect(await environmentOf("downward", { env, resources }, { labels: { tier: "gold" } })).toMatchObject({
      POD_IP: "127.0.0.1",
      HOST_IP: "127.0.0.1",
      NODE: host.node,
      TIER: "gold",
      MILLICORES: "250",
      NODE_CORES: "64",
      URL: "http://127.0.0.1:80/$(TIER)/$(UNKNOWN)",
    });
  });

  test("has Services, and passes odd names and values as they are", async () => {
    await host.pods.kubectl(["create", "service", "clusterip", "my-db", "--tcp=5432"]);
    const value = "it's `echo no` ${HOME} \\n\nżółć 日本語 ";
    expect(await environmentOf("services", { env: [{ name: "a.b-c", value }] })).toMatchObject({
      "a.b-c": value,
      MY_DB_SERVICE_PORT: "5432",
      KUBERNETES_SERVICE_PORT: "443",
    });
  });

  test("expands in the command and arguments, which no shell reads", async () => {
    const { pods } = host;
    const container = { name: "c", image: "none", command: ["$(PROGRAM)", "[%s]"], args: ["$(A)", "$A; exit 1"] };
    const env = [
      { name: "PROGRAM", value: "printf" },
      { name: "A", value: "one two" },
    ];
    await pods.apply("arguments", { restartPolicy: "Never", containers: [{ ...container, env }] });
    await pods.phase("arguments", "Succeeded");
    expect(await pods.logs("arguments")).toBe("[one two][$A; exit 1]");
  });

  test("waits for a missing Secret, says so, and starts when it appears", async () => {
    const { pods, farlet } = host;
    const env = [
      { name: "PASSWORD", valueFrom: { secretKeyRef: { name: "late", key: "password" } } },
      { name: "EXTRA", valueFrom: { configMapKeyRef: { name: "absent", key: "k", optional: true } } },
    ];
    await pods.apply("waiting", {
      restartPolicy: "Never",
      containers: [shell('echo "$PASSWORD ${EXTRA-unset}"', { env })],
    });
    const waiting = await pods.until("waiting", (pod) => firstContainer(pod)?.state?.waiting?.message);
    expect(waiting.status?.phase).toBe("Pending");
    expect(firstContainer(waiting)?.state?.waiting).toEqual({
      reason: "CreateContainerConfigError",
      message: 'secret "late" not found',
    });
    await eventually(() => pods.kubectl(["describe", "pod", "waiting"])).toMatch(
      /Warning\s+Failed.*secret "late" not found/,
    );

    await pods.kubectl(["create", "secret", "generic", "late", "--from-literal=password=hunter2"]);
    await pods.phase("waiting", "Succeeded");
    expect(await pods.logs("waiting")).toBe("hunter2 unset\n");
    expect(farlet.log).not.toContain("hunter2");
  });

  test("is resolved anew for a restart", async () => {
    const { pods } = host;
    await pods.kubectl(["create", "configmap", "mode", "--from-literal=MODE=broken"]);
    const container = shell('[ "$MODE" = mended ]', { envFrom: [{ configMapRef: { name: "mode" } }] });
    await pods.apply("mended", { restartPolicy: "OnFailure", containers: [container] });
    await pods.until("mended", (pod) => firstContainer(pod)?.lastState?.terminated);
    await pods.kubectl(["patch", "configmap", "mode", "-p", '{"data":{"MODE":"mended"}}']);
    await pods.phase("mended", "Succeeded");
  });

  test("does not show a Secret that cannot be a variable", async () => {
    const { pods } = host;
    const secret = {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "binary" },
      stringData: { KEY: "top\0secret" },
    };
    await pods.kubectl(["create", "-f", "-"], { input: JSON.stringify(secret) });
    await pods.apply("binary", {
      restartPolicy: "Never",
      containers: [shell("true", { envFrom: [{ secretRef: { name: "binary" } }] })],
    });
    const { message } = firstContainer(await pods.phase("binary", "Failed"))!.state!.terminated!;
    expect(message).toBe("the value of the variable KEY holds a NUL byte");
  });
});

describe.concurrent("what a host process cannot have", () => {
  const mounting = (restartPolicy: string) => ({
    restartPolicy,
    volumes: [{ name: "v", emptyDir: {} }],
    containers: [shell("true", { volumeMounts: [{ name: "v", mountPath: "/data" }] })],
  });

  test.for([
    ["Never", "Failed"],
    ["Always", "Pending"],
  ])("refuses a mount: under %s the pod is %s, with the field", async ([restartPolicy, phase]) => {
    const name = `mount-${phase!.toLowerCase()}`;
    await host.pods.apply(name, mounting(restartPolicy!));
    const { status } = await host.pods.until(name, (pod) => pod.status?.reason);
    expect(status).toMatchObject({ phase, reason: "UnsupportedFeature" });
    expect(status?.message).toContain("spec.containers[0].volumeMounts[0]");
  });

  test("refuses a container without a command", async () => {
    await host.pods.apply("no-command", { containers: [{ name: "c", image: "nginx" }] });
    await host.pods.until("no-command", (pod) => pod.status?.reason === "CommandRequired");
  });

  test("warns once of each field that it ignores, and runs", async () => {
    const { pods } = host;
    await pods.apply("warned", { containers: [shell("exec sleep 600", { resources: { limits: { memory: "1Mi" } } })] });
    await pods.ready("warned");
    await pods.kubectl(["label", "pod", "warned", "again=1"]);
    await pods.kubectl(["delete", "pod", "warned"]);
    await eventually(async () => (await pods.events("warned")).map(({ reason }) => reason)).toContain("Killing");
    const warnings = (await pods.events("warned")).filter(({ type }) => type === "Warning");
    expect(
      warnings
        .map(({ message, count }) => [message?.split(" ")[0], count])
        .sort((a, b) => String(a).localeCompare(String(b))),
    ).toEqual([
      ["spec.containers[0].resources.limits.memory", 1],
      ["spec.containers[0].volumeMounts[0]", 1],
    ]);
  });
});
