// Whose a module on a Java base is, what farlet does when it will not go, and its probes.

import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { eventsOf, jar, polls, useModules, waitingFor } from "../../support/modules-fixture.ts";
import { firstContainer } from "../../support/pods.ts";
import { freePort, listenOnAnyPort } from "../../support/ports.ts";

const modules = useModules({ orphanGrace: "0s", pollInterval: "200ms", unreachableAfter: "2m", deadAfter: "3m" });
const nodeEvents = (node: string) =>
  cluster.kubectl(["get", "events", "-A", "--field-selector", `involvedObject.name=${node}`]);

describe.concurrent("on a Java base", () => {
  test("a module that farlet did not install is neither uninstalled nor replaced, and a pod may use it", async () => {
    const { pods } = modules;
    const base = await modules.base("mqtt");
    base.set("a", "1", "ACTIVATED");
    await polls(base, 3);
    expect(base.states()).toEqual(["a:1 ACTIVATED"]);
    const [rival, user] = [await modules.run(base, jar("a", "2")), await modules.run(base, jar("a", "1"))];
    expect((await waitingFor(pods, rival, "NameTaken")).message).toContain("a:1, which farlet did not install");
    await pods.ready(user);
    await pods.kubectl(["delete", "pod", rival, user]);
    await polls(base, 3);
    expect(base.commands).toEqual([]);
  });

  test("with ownsBases, a module with no pod is uninstalled once, and that is recorded", async ({ onTestFinished }) => {
    const [env, port] = [uniqueName("env"), await freePort()];
    const options = { ownsBases: true, orphanGrace: "0s", pollInterval: "200ms" };
    const provider = { type: "modules", node: env, env, http: { listen: port }, ...options };
    const farlet = await new FarletProcess(cluster, { providers: [provider] }).start();
    onTestFinished(() => farlet.dispose());
    const base = await modules.base("http", { env, url: `http://127.0.0.1:${port}` });
    base.set("stray", "1", "ACTIVATED");
    await eventually(() => nodeEvents(base.node)).toContain("Uninstalling the module stray:1: no pod asks for it.");
    await polls(base, 4);
    expect([base.states(), base.sent("uninstallBiz").length]).toEqual([[], 1]);
    expect(farlet.log).toMatch(/"module":"stray:1".*uninstalling a module/);
  });

  test("a module of another namespace is neither displaced nor shared", async () => {
    const { pods, others } = modules;
    const base = await modules.base("http");
    const first = await modules.run(base, jar("a", "1"));
    await pods.ready(first);
    const newer = await modules.runIn(others, base, jar("a", "2"));
    await waitingFor(others, newer, "NameTaken");
    await others.kubectl(["delete", "pod", newer]);
    const image = "https://example.test/other/a-1.jar";
    const alike = await modules.runIn(others, base, jar("a", "1", image));
    await waitingFor(others, alike, "NameTaken");
    expect(base.commands).toHaveLength(1);

    await pods.kubectl(["delete", "pod", first]);
    await others.ready(alike);
    expect(base.commands.slice(1).map(({ name, body }) => body.bizUrl ?? name)).toEqual(["uninstallBiz", image]);
    await eventually(() => eventsOf(pods, first)).toContain("Uninstalling the module a:1: its pod is deleted.");
  });

  test.for(["mqtt", "http"] as const)("an uninstall that fails over %s shows on the pod", async (tunnel) => {
    const { pods } = modules;
    const base = await modules.base(tunnel);
    const name = await modules.run(base, jar("a", "1"));
    await pods.ready(name);
    base.faults.push(...Array<"fail">(100).fill("fail"));
    await pods.kubectl(["delete", "pod", name, "--wait=false"]);
    const complaint = "Cannot uninstall the module a:1: a thread will not end";
    await eventually(() => eventsOf(pods, name)).toContain(`UninstallFailed: ${complaint}`);
    await pods.ready(name, "False");
    base.set("a", "1", "BROKEN");
    expect((await waitingFor(pods, name, "UninstallFailed")).message).toBe(complaint);
    expect(modules.farlet.log).toMatch(new RegExp(`${base.node}.*cannot uninstall a module`));
    base.faults.length = 0;
    await pods.gone(name);
    expect(base.states()).toEqual([]);
  });

  test("probes decide whether a module is Ready, and one that is not alive is installed anew", async (context) => {
    const { pods } = modules;
    const base = await modules.base("http");
    const passing = new Set(["/alive"]);
    const web = createServer(({ url = "" }, response) =>
      response.writeHead(passing.has(url) || base.sent("installBiz").length > 1 ? 200 : 500).end(),
    );
    context.onTestFinished(() => void web.close());
    const ports = [{ name: "web", containerPort: await listenOnAnyPort(web) }];
    const probe = (path: string) => ({ httpGet: { port: "web", path }, periodSeconds: 1, timeoutSeconds: 30 });
    const probes = { livenessProbe: probe("/alive"), readinessProbe: probe("/ready") };
    const name = await modules.run(base, { ...jar("a", "1"), ports, ...probes });
    await eventually(() => eventsOf(pods, name)).toContain("Readiness probe failed");
    await pods.until(name, (pod) => firstContainer(pod)?.state?.running && !firstContainer(pod)?.ready);
    passing.add("/ready");
    await pods.ready(name);
    passing.delete("/alive");
    await pods.until(name, (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready);
    expect(base.commands.map((command) => command.name)).toEqual(["installBiz", "uninstallBiz", "installBiz"]);
  });

  test("an install that runs out of memory shows as OOMKilled", async () => {
    const name = await modules.run(await modules.base("http"), jar("a", "1", "https://example.test/huge/a-1.jar"));
    await waitingFor(modules.pods, name, "InstallFailed");
    expect(firstContainer(await modules.pods.get(name))?.lastState?.terminated?.reason).toBe("OOMKilled");
  });

  test.for(["mqtt", "http"] as const)("a first install that fails over %s shows in kubectl logs", async (tunnel) => {
    const { pods } = modules;
    const name = await modules.run(await modules.base(tunnel), jar("a", "1", "https://example.test/broken/a-1.jar"));
    await waitingFor(pods, name, "InstallFailed");
    const log = /^java.lang.reflect.*\n(\tat .*\n){100}Caused by: .*no database\n(\tat .*\n){100}$/;
    expect(await pods.logs(name)).toMatch(log);
    expect(await pods.logs(name, "--previous")).toMatch(log);
    expect(await pods.logs(name, "--tail=1")).toBe("\tat some.framework.Layer.call(Layer.java:1)\n");
  });

  test("a base that was gone and comes back with farlet's module has it uninstalled", async () => {
    const base = await modules.base("http");
    const name = await modules.run(base, jar("a", "1"));
    await modules.pods.ready(name);
    await base.beat("deactivated");
    await eventually(() => modules.getNode(base.node)).toBeUndefined();
    await modules.pods.kubectl(["delete", "pod", name, "--force"]);
    base.set("b", "1", "ACTIVATED");
    await base.beat();
    await eventually(base.states).toEqual(["b:1 ACTIVATED"]);
  });
});

test("after a crash farlet knows its modules, adopts those of a Node with no record, and then is quiet", async () => {
  const { pods, farlet } = modules;
  const [kept, older] = [await modules.base("http"), await modules.base("mqtt")];
  for (const base of [kept, older]) base.set("theirs", "1", "ACTIVATED");
  // Otherwise farlet sends an install for it, and after the crash cannot tell who was quicker.
  await polls(kept, 3);
  const [user, adopted, staying] = [
    await modules.run(kept, jar("theirs", "1")),
    await modules.run(older, jar("a", "1")),
    await modules.run(older, jar("b", "1")),
  ];
  await Promise.all([user, adopted, staying].map((name) => pods.ready(name)));
  // The install is on its way at the crash, and its pod leaves before farlet is back.
  kept.faults.push(...Array<"conflict">(100).fill("conflict"));
  const forced = await modules.run(kept, jar("late", "1"));
  await eventually(() => kept.commands.map(({ body }) => body.bizName)).toContain("late");
  await farlet.kill();
  kept.faults.length = 0;
  await pods.kubectl(["delete", "pod", forced, "--force"]);
  // As release 0.1.0 left it.
  await cluster.kubectl(["annotate", "node", older.node, "farlet.io/modules-"]);
  await farlet.start();
  await polls(kept, 2);
  kept.set("late", "1", "ACTIVATED");
  await pods.kubectl(["delete", "pod", user, adopted]);
  await eventually(() => nodeEvents(kept.node)).toContain("Uninstalling the module late:1");

  const ledgerOf = async (node: string) => (await modules.getNode(node))?.metadata?.annotations?.["farlet.io/modules"];
  await eventually(() => ledgerOf(kept.node)).toBe('{"version":1,"modules":[]}');
  await eventually(async () => JSON.parse((await ledgerOf(older.node))!).modules).toEqual([
    { name: "b", version: "1", namespace: pods.namespace },
  ]);
  const snapshot = async () => [
    ...[kept, older].map(({ commands }) => commands.length),
    ...(await Promise.all([kept, older].map(async ({ node }) => (await modules.getNode(node))?.metadata))),
    (await pods.client.get(resources.pods, { namespace: pods.namespace, name: staying })).metadata,
    await eventsOf(pods, staying),
  ];
  const settled = await snapshot();
  await polls(kept, 10);
  expect(await snapshot()).toEqual(settled);
  expect([kept.states(), older.states()]).toEqual([["theirs:1 ACTIVATED"], ["theirs:1 ACTIVATED", "b:1 ACTIVATED"]]);
  expect(older.sent("installBiz")).toHaveLength(2);
});
