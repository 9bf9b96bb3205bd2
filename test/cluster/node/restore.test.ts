import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { identify } from "../../../src/host/process-identity.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { ownCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { mailbox } from "../../support/mailbox.ts";
import { clientOf, firstContainer, shell } from "../../support/pods.ts";

test("after etcd is restored, farlet follows the cluster as it then is, and runs nothing twice", async () => {
  const plane = await ownCluster({ components: [] });
  const client = await clientOf(plane);
  const farlet = new FarletProcess(plane, { providers: [{ type: "local", node: "host", runtime: "process" }] });
  onTestFinished(async () => {
    client.close();
    await farlet.dispose();
    await plane.stop();
  });
  const [namespace, box] = ["default", mailbox()];
  await client.create(resources.serviceAccounts, { metadata: { namespace, name: "default" } });
  const create = (name: string, script = "exec sleep 600") =>
    client.create(resources.pods, {
      metadata: { namespace, name },
      spec: {
        nodeName: "host",
        restartPolicy: "Never",
        automountServiceAccountToken: false,
        containers: [shell(`echo $$$$ >>${box.path(name)}; ${script}`)],
      },
    });
  const get = (name: string) => client.find(resources.pods, { namespace, name });
  const reaches = (name: string, phase: string | undefined) =>
    eventually(async () => (await get(name))?.status?.phase, 40_000).toBe(phase);
  const remove = (name: string) => client.delete(resources.pods, { namespace, name });
  const merge = { type: "merge" } as const;
  /** Takes the revision up by a hundred at least. */
  const churn = async () => {
    const make = () => client.create(resources.configMaps, { metadata: { namespace, generateName: "c" } });
    return Math.max(
      ...(await Promise.all(Array.from({ length: 100 }, make))).map((one) => +one.metadata!.resourceVersion!),
    );
  };

  await farlet.start();
  await create("server");
  await create("stays", `${box.wait("later")}; exit 3`);
  for (const name of ["finished", "removed"]) await create(name, box.wait("end"));
  for (const name of ["server", "stays", "finished", "removed"]) await reaches(name, "Running");
  await farlet.kill("SIGTERM");
  const pending = await create("pending", "true");
  const snapshot = await plane.snapshot();

  await farlet.start();
  await churn();
  box.open("end");
  await create("late");
  for (const name of ["server", "stays"]) {
    await client.patch(resources.pods, { namespace, name }, { metadata: { labels: { a: "b" } } }, merge);
  }
  await client.patch(resources.nodes, { name: "host" }, { metadata: { labels: { a: "b" } } }, merge);
  for (const name of ["finished", "removed", "pending"]) await reaches(name, "Succeeded");
  await reaches("late", "Running");
  for (const name of ["removed", "pending"]) await remove(name);
  for (const name of ["removed", "pending"]) await reaches(name, undefined);
  await eventually(() => existsSync(join(farlet.stateDir, "providers/host/pods", pending.metadata.uid))).toBe(false);
  const highest = Number((await client.list(resources.pods)).resourceVersion);

  // farlet reconnects only when the revision has passed its old value, so the server has no reason to refuse a watch.
  farlet.child!.kill("SIGSTOP");
  await plane.restore(snapshot);
  await eventually(() => get("late")).toBeUndefined();
  await remove("server");
  await create("fresh", "true");
  await client.patch(resources.nodes, { name: "host" }, { metadata: { labels: { type: null } } }, merge);
  while ((await churn()) <= highest);
  farlet.child!.kill("SIGCONT");
  box.open("later");

  for (const name of ["fresh", "finished", "removed", "pending"]) await reaches(name, "Succeeded");
  await reaches("server", undefined);
  await reaches("stays", "Failed");
  expect(firstContainer(await get("stays"))?.state?.terminated?.exitCode).toBe(3);
  await eventually(() => identify(box.pid("late"))).toBeUndefined();
  const labels = async () => (await client.get(resources.nodes, { name: "host" })).metadata?.labels;
  await eventually(labels).toMatchObject({ type: "virtual-kubelet" });
  const names = ["server", "stays", "finished", "removed", "pending", "late", "fresh"];
  expect(names.map((name) => box.lines(name).length)).toEqual(names.map(() => 1));
  expect(farlet.log).toContain("resource versions went back");
});
