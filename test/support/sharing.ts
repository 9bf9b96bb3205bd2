// What users do with gangs and pools. It needs two hosts like `smallHosts`, and an entry with `smallPool`.

import { afterEach, describe, expect, test } from "vitest";
import * as resources from "../../src/kube/api/resources.ts";
import type { Container, Pod, PodSpec } from "../../src/kube/api/types.ts";
import { eventually } from "./eventually.ts";
import { webServer, webService } from "./pod-network.ts";
import { condition, firstContainer } from "./pods.ts";
import { jobIdKey, type SlurmNode } from "./slurm-node.ts";
import { withPreemption } from "./slurm.ts";

export const smallHosts = {
  // Only backfill starts a heterogeneous job.
  ...withPreemption({
    settings: ["SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1"],
  }),
  hosts: [{ name: "", cpus: 4, memoryMiB: 8192, gpus: 2 }],
};
export const smallPool = { pool: { cpus: 2, memory: "1Gi", gpus: 2, time: "30m", max: 2, idle: "8s" } };

const gang = { "slurm.farlet.io/gang": "true" };
const asks = (cpu: string, more: object = {}) => ({ resources: { requests: { cpu, memory: "32Mi" }, limits: more } });
const jobOf = ({ metadata }: Pod) => metadata.annotations?.[jobIdKey];
const hostOf = ({ metadata }: Pod) => metadata.annotations?.["slurm.farlet.io/host"] ?? "";
const on = ({ prefix }: SlurmNode, partition: string) => ({
  nodeSelector: { "kubernetes.io/hostname": `${prefix}-${partition}` },
});
const why = (pod: Pod | undefined) => firstContainer(pod)?.state?.waiting;
const fromJob = (name: string, key: string) => ({
  name,
  valueFrom: { fieldRef: { fieldPath: `metadata.annotations['slurm.farlet.io/${key}']` } },
});

export function sharingTools(node: SlurmNode) {
  const list = async (labelSelector?: string) =>
    (await node.pods.client.list(resources.pods, { namespace: node.pods.namespace, labelSelector })).items;
  const create = (name: string, container: Container, metadata: object = {}, spec: Partial<PodSpec> = {}) =>
    node.pods.client.create(
      resources.pods,
      node.pods.manifest(
        name,
        { restartPolicy: "Never", terminationGracePeriodSeconds: 1, containers: [container], ...spec },
        metadata,
      ),
    );
  function job(name: string, count: number, container: Container, more: object = {}, annotations: object = gang) {
    const pod = { restartPolicy: "Never", subdomain: name, terminationGracePeriodSeconds: 1, containers: [container] };
    const template = { metadata: { annotations }, spec: node.pods.manifest(name, pod).spec };
    const spec = {
      completionMode: "Indexed",
      completions: count,
      parallelism: count,
      backoffLimit: 0,
      template,
      ...more,
    };
    const input = JSON.stringify({ apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec });
    return node.pods.kubectl(["apply", "-f", "-"], { input });
  }
  const phases = async (selector: string) => (await list(selector)).map(({ status }) => status?.phase ?? "").sort();
  const queue = async (format = "%j") =>
    (await node.slurm.run("squeue", "-h", "-o", format)).split("\n").filter(Boolean);
  async function clear() {
    await node.pods.kubectl(["delete", "jobs,pods,services", "--all", "--wait=false"]);
    await eventually(list).toEqual([]);
  }
  return { list, create, job, phases, queue, clear };
}

export function testGangs(node: SlurmNode) {
  const { list, create, job, phases, queue, clear } = sharingTools(node);
  const group = (name: string, count: number) => ({
    labels: { "kueue.x-k8s.io/pod-group-name": name, group: name },
    annotations: { "kueue.x-k8s.io/pod-group-total-count": `${count}` },
  });

  describe("a gang", () => {
    afterEach(clear);

    test("is one job, whose members start together and find each other by name", async () => {
      const other = await node.slurm.submit(
        "sleep 600",
        "--nodelist=farther",
        "--cpus-per-task=4",
        "--output=/dev/null",
      );
      await node.pods.kubectl(["apply", "-f", "-"], {
        input: `{ apiVersion: v1, kind: Service, metadata: { name: train }, spec: { clusterIP: None, selector: { job-name: train } } }`,
      });
      const script = `echo $JOB $HOSTS; if [ $JOB_COMPLETION_INDEX = 0 ]; then echo 1 | nc -l -p 29500
        else until echo 2 | nc train-0.train 29500 2>/dev/null | grep 1; do sleep 0.2; done; fi`;
      await job(
        "train",
        2,
        node.shell(script, { ...asks("3"), env: [fromJob("JOB", "job-id"), fromJob("HOSTS", "hosts")] }),
      );
      const queued = { reason: "SlurmPending", message: expect.stringContaining("PENDING: Resources") };
      await eventually(async () => (await list()).map(why)).toEqual([queued, queued]);
      expect(await queue("%T")).toEqual(["PENDING", "RUNNING"]);

      await node.slurm.run("scancel", other);
      await eventually(() => phases("job-name=train")).toEqual(["Succeeded", "Succeeded"]);
      const pods = await list();
      const id = jobOf(pods[0])!;
      expect([pods.map(jobOf), pods.map(hostOf).sort()]).toEqual([
        [id, id],
        ["far", "farther"],
      ]);
      const logs = await Promise.all(pods.map(({ metadata }) => node.pods.logs(metadata.name)));
      expect(logs).toEqual([`${id} far,farther\n2\n`, `${id} far,farther\n1\n`]);
      await eventually(() => node.slurm.stateOf(id), 45_000).toBe("COMPLETED");
    });

    test("of unequal members waits for the last, and gives a replacement its place", async () => {
      const member = (name: string, cpu: string, more?: object) =>
        create(name, node.shell("sleep 600", asks(cpu, more)), group("mixed", 3));
      await Promise.all([member("leader", "500m"), member("first", "3", { "nvidia.com/gpu": "1" })]);
      await eventually(async () => why(await node.pods.get("leader"))).toEqual({
        reason: "WaitingForGang",
        message: "The gang mixed has 2 of its 3 pods, and waits for 1 more to be created.",
      });
      expect(await queue()).toEqual([]);
      await member("second", "3", { "nvidia.com/gpu": "1" });
      const pods = await Promise.all(["leader", "first", "second"].map((name) => node.pods.ready(name)));
      expect(await queue("%i %C")).toEqual([`${jobOf(pods[0])} 8`]);
      expect(await node.pods.kubectl(["exec", "second", "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES"])).toBe("0\n");

      await node.farlet.kill();
      await node.start();
      await node.pods.kubectl(["delete", "pod", "second"]);
      await member("third", "3", { "nvidia.com/gpu": "1" });
      const third = await node.pods.ready("third");
      expect([jobOf(third), hostOf(third)]).toEqual([jobOf(pods[2]), hostOf(pods[2])]);

      await node.slurm.preempt(jobOf(third)!);
      await eventually(() => phases("group=mixed")).toEqual(["Failed", "Failed", "Failed"]);
      for (const pod of await list()) expect(condition(pod, "DisruptionTarget")?.reason).toBe("SlurmJobPreempted");
    });

    test("is disrupted by a host that fails before Slurm knows of it", async () => {
      // A job that was left on the host could not complete, and the gang would wait behind it.
      await eventually(queue).toEqual([]);
      await node.slurm.stopHost("farther");
      const failed = async () => (await list()).filter(({ status }) => status?.phase === "Failed");
      try {
        for (const name of ["c1", "c2"]) await create(name, node.shell("sleep 600", asks("3")), group("cut", 2));
        // The job stays so until the host is back or down.
        await eventually(() => queue("%T")).toEqual(["COMPLETING"]);
      } finally {
        await node.slurm.startHost("farther");
      }
      await eventually(failed, 150_000).not.toEqual([]);
      for (const pod of await failed()) {
        expect(pod.status).toMatchObject({ reason: "SlurmNodeFail", message: expect.stringContaining("farther") });
        expect(condition(pod, "DisruptionTarget")?.reason).toBe("SlurmNodeFail");
      }
    });

    test("may span partitions", async () => {
      for (const host of ["far", "farther"]) await create(host, node.shell("true"), group("wide", 2), on(node, host));
      await eventually(() => phases("group=wide")).toEqual(["Succeeded", "Succeeded"]);
      const pods = await list();
      expect([pods.map(hostOf), new Set(pods.map(jobOf)).size]).toEqual([["far", "farther"], 1]);
      await eventually(queue, 45_000).toEqual([]);
    });

    test("that can never fit is refused in Slurm's words", async () => {
      for (const name of ["h1", "h2", "h3"]) await create(name, node.shell("true", asks("3")), group("huge", 3));
      const refused = {
        reason: "SlurmRefused",
        message: expect.stringMatching(/^Slurm can never start .*: PartitionConfig/),
      };
      await eventually(async () => (await list()).map(why)).toEqual([refused, refused, refused]);
    });

    test("does not hold the room that another needs to be whole", async () => {
      const member = (name: string) => create(name, node.shell("true", asks("3")), group(name[0], 2));
      for (const name of ["a1", "b1"]) await member(name).then(() => node.pods.until(name, why));
      await Promise.all(["a2", "b2"].map(member));
      await eventually(() => phases("group")).toEqual(Array(4).fill("Succeeded"));
    });

    test("that is made again under its name, with other sizes, is one job again", async () => {
      for (const name of ["old1", "old2"]) await create(name, node.shell("false", asks("1")), group("again", 2));
      await eventually(() => phases("group=again")).toEqual(["Failed", "Failed"]);
      const before = await node.jobOf("old1");
      await clear();
      for (const name of ["new1", "new2"]) await create(name, node.shell("true", asks("2")), group("again", 2));
      await eventually(() => phases("group=again")).toEqual(["Succeeded", "Succeeded"]);
      const [first, second] = (await list()).map(jobOf);
      expect([first === second, first === before]).toEqual([true, false]);
    });

    test("is refused GPUs that its members would share", async () => {
      const sharing = group("shared", 2);
      Object.assign(sharing.annotations, { "slurm.farlet.io/gres": "gpu:1" });
      for (const name of ["s1", "s2"]) await create(name, node.shell("true"), sharing);
      const refused = { reason: "InvalidSlurmOption", message: expect.stringContaining("--gres is refused") };
      await eventually(async () => (await list()).map(why)).toEqual([refused, refused]);
    });

    test("waits for hosts on which its ports are free", async () => {
      const ports = [{ containerPort: 29_500 }];
      // The scheduler would keep them off the one node that stands for both hosts.
      const onHost = { hostNetwork: true, nodeName: node.node };
      await create("holder", node.shell("sleep 600", { ports }), {}, onHost);
      await node.pods.ready("holder");
      for (const name of ["p1", "p2"]) await create(name, node.shell("true", { ports }), group("ported", 2), onHost);
      const reasons = async () => (await list("group=ported")).map((pod) => why(pod)?.reason);
      await eventually(reasons).toEqual(["WaitingForPort", "WaitingForPort"]);
      await node.pods.kubectl(["delete", "pod", "holder"]);
      await eventually(() => phases("group=ported")).toEqual(["Succeeded", "Succeeded"]);
    });

    test("gives each member its whole grace period before its time limit, and its replacements another job", async () => {
      const timed = group("timed", 2);
      Object.assign(timed.annotations, { "slurm.farlet.io/time": "1" });
      const member = (name: string, script: string) =>
        create(name, node.shell(script, asks("3")), timed, { terminationGracePeriodSeconds: 30 });
      await member("quick", "trap 'exit 1' TERM; sleep 600 & wait");
      await member("slow", "trap 'sleep 15; echo saved; exit 1' TERM; sleep 600 & wait");
      await node.pods.phase("quick", "Failed");
      await member("next1", "true");
      const slow = await node.pods.phase("slow", "Failed");
      expect([slow.status?.reason, await node.pods.logs("slow")]).toEqual(["DeadlineExceeded", "saved\n"]);
      await member("next2", "true");
      const next = await Promise.all(["next1", "next2"].map((name) => node.pods.phase(name, "Succeeded")));
      expect(next.map(jobOf)).not.toContain(jobOf(slow));
    });

    test("leaves the queue if it is deleted while farlet is dead", async () => {
      await job("waits", 2, node.shell("true"), {}, { ...gang, "slurm.farlet.io/hold": "true" });
      await eventually(() => queue("%T")).toContain("PENDING");
      await node.farlet.kill();
      await node.pods.kubectl(["delete", "job", "waits"]);
      await eventually(async () => (await list()).filter(({ metadata }) => !metadata.deletionTimestamp)).toEqual([]);
      await node.start();
      await eventually(() => queue("%T")).not.toContain("PENDING");
    });

    test("that loses a member in the queue does not start without", async () => {
      const held = { ...group("held", 2) };
      Object.assign(held.annotations, { "slurm.farlet.io/hold": "true" });
      for (const name of ["kept", "lost"]) await create(name, node.shell("true"), held);
      const id = await node.jobOf("kept");
      await node.pods.kubectl(["delete", "pod", "lost"]);
      await eventually(() => node.slurm.stateOf(id)).toBe("CANCELLED");
      await eventually(async () => why(await node.pods.get("kept"))?.reason).toBe("WaitingForGang");
    });
  });
}

export function testPool(node: SlurmNode) {
  const { list, create, job, phases, queue, clear } = sharingTools(node);
  const pools = async () => (await queue()).filter((name) => name.startsWith("pool."));

  describe("a pool", () => {
    afterEach(clear);

    test("runs a sweep in at most `max` allocations, and gives them back", async () => {
      await job("sweep", 30, node.shell("sleep 1", asks("250m")), {}, {});
      let most = 0;
      await eventually(async () => {
        most = Math.max(most, (await queue()).length);
        return phases("job-name=sweep");
      }).toEqual(Array(30).fill("Succeeded"));
      const ids = new Set((await list()).map(jobOf));
      expect([most, ids.size]).toEqual([2, 2]);
      await eventually(pools).toEqual([]);
      for (const id of ids) expect(await node.slurm.stateOf(id!)).toBe("COMPLETED");
    });

    test("lets pods of one allocation call each other's Services, also after farlet was killed", async () => {
      await node.pods.kubectl(["apply", "-f", "-"], { input: webService("web", { app: "server" }) });
      await create("server", { ...webServer(node), ...asks("100m") }, { labels: { app: "server" } });
      const env = [fromJob("END", "end-time")];
      await create("client", node.shell("echo $END; sleep 600", { ...asks("100m"), env }));
      const [server, client] = await Promise.all(["server", "client"].map((name) => node.pods.ready(name)));
      expect(jobOf(server)).toBe(jobOf(client));
      const call = async (from: string, host: string) =>
        (await node.pods.tryKubectl(["exec", from, "--", "wget", "-qO-", `http://${host}/cgi-bin/who`])).stdout.trim();
      await eventually(() => call("client", "web:8080")).toBe(`server ${client.status!.podIP}`);
      expect(await call("client", server.status!.podIP!)).toBe(`server ${client.status!.podIP}`);
      const end = (await node.pods.logs("client")).trim();
      await node.pods.until("client", ({ metadata }) => metadata.annotations?.["slurm.farlet.io/end-time"] === end);

      await node.farlet.kill();
      await node.start();
      await create("late", node.shell("sleep 600", asks("100m")));
      const late = await node.pods.ready("late");
      expect(jobOf(late)).toBe(jobOf(client));
      expect(await call("late", "web:8080")).toBe(`server ${late.status!.podIP}`);
      expect(await call("client", "web:8080")).toBe(`server ${client.status!.podIP}`);
    });

    test("gives each GPU to one pod, and none to an allocation that nobody asks them of", async () => {
      const names = ["g1", "g2", "plain"];
      for (const name of names) {
        const limits = name === "plain" ? {} : { "nvidia.com/gpu": "1" };
        await create(name, node.shell("echo gpu$CUDA_VISIBLE_DEVICES; sleep 600", asks("100m", limits)));
      }
      const pods = await Promise.all(names.map((name) => node.pods.ready(name)));
      await eventually(async () => (await Promise.all(names.map((name) => node.pods.logs(name)))).sort()).toEqual([
        "gpu\n",
        "gpu0\n",
        "gpu1\n",
      ]);
      expect((await queue("%i %b")).sort()).toEqual([`${jobOf(pods[0])} gres:gpu:2`, `${jobOf(pods[2])} N/A`].sort());
    });

    test("leaves a pod its own job if it is too large or too long, or has options", async () => {
      const time = (text: string) => ({ annotations: { "slurm.farlet.io/time": text } });
      await create("large", node.shell("true", asks("3")));
      await create("long", node.shell("true"), time("45"));
      await create("optioned", node.shell("true"), { annotations: { "slurm.farlet.io/comment": "mine" } });
      await create("short", node.shell("sleep 600"), time("0:04"));
      for (const name of ["large", "long", "optioned"])
        expect(await node.jobsFor(await node.pods.phase(name, "Succeeded"))).toHaveLength(1);
      const short = await node.pods.phase("short", "Failed");
      expect([short.status?.reason, await node.jobsFor(short)]).toEqual(["DeadlineExceeded", []]);
    });

    test("leaves pods their own jobs where its allocations could never start", async ({ onTestFinished }) => {
      async function limit(time: string) {
        await node.slurm.run("scontrol", "update", "PartitionName=far", `MaxTime=${time}`);
      }
      await limit("10");
      onTestFinished(() => limit("UNLIMITED"));
      await create("limited", node.shell("true"), {}, on(node, "far"));
      expect(await node.jobsFor(await node.pods.phase("limited", "Succeeded"))).toHaveLength(1);
      await eventually(() => node.pods.events("limited")).toContainEqual(
        expect.objectContaining({
          reason: "PoolRefused",
          message: expect.stringMatching(/never start .*: Partition(Config|TimeLimit)/),
        }),
      );
      await eventually(pools).toEqual([]);
    });

    test("does not let a neighbour's server answer a probe", async () => {
      const readinessProbe = { tcpSocket: { port: 18_080 }, periodSeconds: 1 };
      const start = (name: string, script: string) =>
        create(name, node.shell(script, { ...asks("100m"), readinessProbe }), {}, { hostNetwork: true });
      await start("serves", "httpd -f -p 18080");
      const serves = await node.pods.ready("serves");
      await start("silent", "sleep 600");
      await eventually(async () => (await node.pods.events("silent")).map(({ reason }) => reason)).toContain(
        "Unhealthy",
      );
      const silent = await node.pods.ready("silent", "False");
      expect(jobOf(silent)).toBe(jobOf(serves));
    });

    test("evicts the pod that takes the others' memory", async () => {
      await create("modest", node.shell("sleep 600", asks("100m")));
      await node.pods.ready("modest");
      await create("greedy", node.shell("dd if=/dev/zero bs=950M count=1 | sleep 600", asks("100m")));
      const { status } = await node.pods.phase("greedy", "Failed");
      expect(status).toMatchObject({ reason: "Evicted", message: expect.stringContaining("had asked for 48 MiB") });
      expect((await node.pods.get("modest"))?.status?.phase).toBe("Running");
    });

    test("ends its allocations by itself while farlet is dead, once their pods have", async () => {
      await create("last", node.shell("sleep 5; exit 3", asks("100m")));
      await node.pods.ready("last");
      await node.farlet.kill();
      await eventually(queue).toEqual([]);
      await node.start();
      expect(firstContainer(await node.pods.phase("last", "Failed"))?.state?.terminated?.exitCode).toBe(3);
    });
  });
}
