import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { sleep } from "../../../src/async/time.ts";
import { identify } from "../../../src/host/process-identity.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { stopSupervisors } from "../../../src/pods/client/shutdown.ts";
import { eventually } from "../../support/eventually.ts";
import { useHostNode } from "../../support/host-fixture.ts";
import { mailbox } from "../../support/mailbox.ts";
import { firstContainer, shell } from "../../support/pods.ts";
import { processesNaming } from "../../support/processes.ts";

const host = useHostNode();
const podsFolder = () => join(host.farlet.stateDir, "providers", host.node, "pods");
const box = mailbox();
const noteRun = (name: string) => `echo $$$$ >>${box.path(name)}`;

afterAll(() => box.open("end"));

async function deleteAllAndExpectNothingLeft() {
  await host.pods.kubectl(["delete", "pods", "--all", "--grace-period=1"]);
  await eventually(() => readdirSync(podsFolder())).toEqual([]);
  await eventually(() => [...processesNaming(podsFolder()), ...processesNaming(box.path(""))]).toEqual([]);
}

test("after SIGKILL, running pods are adopted, ended ones are collected and orphans are removed", async () => {
  const { pods, farlet } = host;
  const names = ["stays", "ends", "deleted", "forced", "replaced"];
  const script = (name: string) => `${noteRun(name)}; echo before; ${box.wait(`${name}.go`)}; echo after; exit 9`;
  await Promise.all(
    names.map((name) => pods.apply(name, { restartPolicy: "Never", containers: [shell(script(name))] })),
  );
  const [stays] = await Promise.all(names.map((name) => pods.ready(name)));
  await eventually(() => names.flatMap(box.lines)).toHaveLength(names.length);
  const replacedPid = box.pid("replaced");

  await farlet.kill();
  box.open("ends.go");
  await eventually(() => identify(box.pid("ends"))).toBeUndefined();
  await pods.kubectl(["delete", "pod", "deleted", "--wait=false"]);
  await pods.kubectl(["delete", "pod", "forced", "replaced", "--force", "--grace-period=0"]);
  await pods.apply("replaced", { restartPolicy: "Never", containers: [shell("echo successor")] });
  await farlet.start();

  expect(firstContainer(await pods.phase("ends", "Failed"))?.state?.terminated?.exitCode).toBe(9);
  expect(await pods.logs("ends")).toBe("before\nafter\n");
  await pods.gone("deleted");
  expect(identify(box.pid("deleted"))).toBeUndefined();
  await eventually(() => [box.pid("forced"), replacedPid].flatMap((pid) => identify(pid) ?? [])).toEqual([]);
  await pods.phase("replaced", "Succeeded");
  expect(await pods.logs("replaced")).toBe("successor\n");
  expect(await pods.kubectl(["exec", "stays", "--", "echo", "still here"])).toBe("still here\n");
  expect(firstContainer(await pods.ready("stays"))).toEqual(firstContainer(stays));
  expect(names.map((name) => box.lines(name).length)).toEqual(names.map(() => 1));
  await deleteAllAndExpectNothingLeft();
});

test("SIGKILL at any moment runs no pod twice, and loses no exit code, log line or deletion", async () => {
  const { pods, farlet } = host;
  // The pauses only scatter the kills over the pods' lives: nothing below depends on how long they are.
  const pauses = fc.sample(fc.integer({ min: 0, max: 700 }), { numRuns: 10, seed: 7, unbiased: true });
  const create = (name: string, script: string) =>
    pods.client.create(
      resources.pods,
      pods.manifest(name, { restartPolicy: "Never", nodeName: host.node, containers: [shell(script)] }) as never,
    );
  const counted = Array.from({ length: 40 }, (_, line) => `${line + 1}\n`).join("");

  for (const [round, pause] of pauses.entries()) {
    await Promise.all([
      create(`quick-${round}`, `${noteRun(`quick-${round}`)}; seq 1 40; exit ${round}`),
      create(
        `slow-${round}`,
        `${noteRun(`slow-${round}`)}; for i in $(seq 1 40); do echo $i; sleep 0.05; done; exit ${round + 100}`,
      ),
      create(`doomed-${round}`, `${noteRun(`doomed-${round}`)}; ${box.wait("end")}`),
      round > 0 &&
        pods.client.delete(
          resources.pods,
          { namespace: pods.namespace, name: `doomed-${round - 1}` },
          { gracePeriodSeconds: round % 3 ? 30 : 0 },
        ),
    ]);
    await sleep(pause);
    await farlet.kill();
    await farlet.start();
  }

  for (const round of pauses.keys()) {
    for (const [name, exitCode] of [
      [`quick-${round}`, round],
      [`slow-${round}`, round + 100],
    ] as const) {
      const pod = await pods.phase(name, exitCode === 0 ? "Succeeded" : "Failed");
      expect([name, firstContainer(pod)?.state?.terminated?.exitCode, box.lines(name).length]).toEqual([
        name,
        exitCode,
        1,
      ]);
      expect(await pods.logs(name)).toBe(counted);
    }
    if (round < pauses.length - 1) await pods.gone(`doomed-${round}`);
    expect(box.lines(`doomed-${round}`).length).toBeLessThanOrEqual(1);
  }
  await deleteAllAndExpectNothingLeft();
});

test.for([
  ["a shutdown of the host", () => stopSupervisors(host.farlet.stateDir), 143],
  ["the loss of its files", () => rmSync(podsFolder(), { recursive: true, maxRetries: 5 }), 137],
] as const)("after %s, a pod restarts by its policy and a Never pod does not", async ([, disaster, exitCode]) => {
  const { pods, farlet } = host;
  const [always, never] = [`always-${exitCode}`, `never-${exitCode}`];
  await pods.apply(always, { containers: [shell(`${noteRun(always)}; ${box.wait("end")}`)] });
  await pods.apply(never, { restartPolicy: "Never", containers: [shell(`${noteRun(never)}; ${box.wait("end")}`)] });
  await Promise.all([pods.ready(always), pods.ready(never)]);
  await eventually(() => [always, never].flatMap(box.lines)).toHaveLength(2);
  await farlet.kill();
  await disaster();
  await eventually(() => processesNaming(box.path(""))).toEqual([]);
  await farlet.start();

  expect(firstContainer(await pods.phase(never, "Failed"))?.state?.terminated?.exitCode).toBe(exitCode);
  const restarted = await pods.until(
    always,
    (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready,
  );
  expect(firstContainer(restarted)?.lastState?.terminated?.exitCode).toBe(exitCode);
  expect(box.lines(never)).toHaveLength(1);
  await deleteAllAndExpectNothingLeft();
});

test("a pod whose files are lost under a running farlet restarts by its policy", async () => {
  const { pods } = host;
  const containers = (name: string) => [shell(`${noteRun(name)}; ${box.wait("end")}`)];
  await pods.apply("again", {
    restartPolicy: "OnFailure",
    initContainers: [shell("true", { name: "init" })],
    containers: containers("again"),
  });
  await pods.apply("once", { restartPolicy: "Never", containers: containers("once") });
  await Promise.all([pods.ready("again"), pods.ready("once")]);
  await eventually(() => ["again", "once"].flatMap(box.lines)).toHaveLength(2);
  rmSync(podsFolder(), { recursive: true, maxRetries: 5 });

  await pods.until("again", (pod) => firstContainer(pod)?.restartCount === 1 && firstContainer(pod)?.ready);
  await pods.phase("once", "Failed");
  expect(box.lines("once")).toHaveLength(1);
  await deleteAllAndExpectNothingLeft();
});
