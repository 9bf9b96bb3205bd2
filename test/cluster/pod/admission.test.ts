import { expect, onTestFinished, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import type { PodSpec } from "../../../src/kube/api/types.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { useHostNode } from "../../support/host-fixture.ts";
import { mailbox } from "../../support/mailbox.ts";
import { shell, workspace } from "../../support/pods.ts";
import { freePort } from "../../support/ports.ts";

const host = useHostNode();

test("pods are admitted in order of creation up to the node's room, and keep it when the node shrinks", async () => {
  const node = uniqueName("small");
  const withRoom = (capacity: object) => ({ providers: [{ type: "simulated", node, capacity }] });
  const farlet = new FarletProcess(cluster, withRoom({ cpu: "2", pods: "4" }));
  const pods = await workspace(cluster, node);
  onTestFinished(() => (pods.close(), farlet.dispose()));
  const create = (name: string, more = {}) =>
    pods.client.create(resources.pods, pods.manifest(name, { nodeName: node, containers: [shell("", more)] }) as never);
  const outcomes = async () => {
    const { items } = await pods.client.list(resources.pods, { namespace: pods.namespace });
    return Object.fromEntries(items.map(({ metadata, status }) => [metadata.name, status?.reason ?? status?.phase]));
  };
  const cpu = { resources: { requests: { cpu: "1500m" } } };
  const port = { ports: [{ containerPort: 80, hostPort: 80 }] };
  for (const [name, more] of Object.entries({ z: cpu, y: cpu, x: port, w: port, v: {}, u: {}, t: {} })) {
    await create(name, more);
  }
  await farlet.start();
  const running = { z: "Running", x: "Running", v: "Running", u: "Running" };
  const expected = { ...running, y: "OutOfcpu", w: "NodePorts", t: "OutOfpods" };
  await eventually(outcomes).toEqual(expected);
  expect((await pods.get("y"))?.status?.message).toBe(
    "Pod was rejected: Node didn't have enough resource: cpu, requested: 1500, used: 1500, capacity: 2000",
  );

  await farlet.kill();
  farlet.configure(cluster, withRoom({ cpu: "1", pods: "2" }));
  await create("a");
  await farlet.start();
  await eventually(outcomes).toEqual({ ...expected, a: "OutOfpods" });
});

test("a pod waits for the host port of one that was deleted by force, also while farlet was down", async () => {
  const { pods, farlet } = host;
  const [port, box] = [await freePort(), mailbox()];
  const server = (name: string): PodSpec => {
    const script = `process.on("SIGTERM", () => {}); require("net").createServer().listen(${port}, "127.0.0.1", () => fs.writeFileSync("${box.path(name)}", "up"))`;
    const ports = [{ containerPort: port, hostPort: port }];
    const containers = [shell("", { command: [process.execPath, "-e", script], ports })];
    // A deletion by force must not wait for this.
    return { restartPolicy: "Never", terminationGracePeriodSeconds: 3600, containers };
  };
  const listens = (name: string) => eventually(() => box.lines(name)).toEqual(["up"]);
  const replace = async (old: string, name: string) => {
    await pods.client.delete(resources.pods, { namespace: pods.namespace, name: old }, { gracePeriodSeconds: 0 });
    await pods.apply(name, server(name));
  };
  await pods.apply("first", server("first"));
  await listens("first");
  await replace("first", "second");
  await listens("second");

  await farlet.kill();
  await replace("second", "third");
  await pods.until("third", ({ spec }) => spec.nodeName);
  await farlet.start();
  await listens("third");
});
