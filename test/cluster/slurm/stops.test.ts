// How a pod is stopped when its job ends: once, in time for a checkpoint, and with the true reason.

import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test, vi } from "vitest";
import { statusOf } from "../../../src/host/process-identity.ts";
import type { Container, PodSpec } from "../../../src/kube/api/types.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { apptainerPath } from "../../support/images.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { processesNaming } from "../../support/processes.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";
import { withPreemption } from "../../support/slurm.ts";

// Most of these only wait for Slurm's clock.
vi.setConfig({ maxConcurrency: 10 });

/** No host can be made to lack user namespaces for one pod alone. */
const apptainer = join(temporaryDir(), "apptainer");
const refusal = 'case "$HOME" in */doomed-*) echo "no user namespaces" >&2; exit 255;; esac';
writeFileSync(apptainer, `#!/bin/sh\n${refusal}\nexec "${await apptainerPath()}" "$@"\n`, { mode: 0o755 });

const fixtures = {
  linuxproc: {
    provider: { apptainer },
    slurm: withPreemption({
      hosts: ["n1", "sudden", "graced", "unwatched"].map((name) => ({ name, cpus: 32, memoryMiB: 16_000, gpus: 1 })),
      partitions: [
        { name: "main", hosts: ["n1"] },
        { name: "brief", hosts: ["n1"], settings: "DefaultTime=1" },
        { name: "sudden", hosts: ["sudden"] },
        { name: "graced", hosts: ["graced", "unwatched"], settings: "GraceTime=120" },
      ],
      settings: ["KillWait=15"],
    }),
  },
  pgid: { slurm: { settings: ["ProctrackType=proctrack/pgid", "KillWait=15"] } },
};

/**
 * Prints each signal. From the first it needs `seconds` to save its work, and then exits with 0. It waits in short steps,
 * since a signal may come between its test and its wait.
 */
const counting = (seconds: number) =>
  `exec 2>/dev/null; for s in TERM USR1; do trap "echo $s; told=1" $s; done; echo up
  until [ "$told" ]; do sleep 1 & wait $!; done
  for i in $(seq ${seconds * 5}); do sleep 0.2 & wait $!; done; echo saved`.replaceAll("$", "$$$$");
const preStop = { exec: { command: ["sh", "-c", "echo hook >/proc/1/fd/1"] } };

function useSite(settings: Parameters<typeof useSlurmNode>[0]) {
  const node = useSlurmNode(settings);
  const counter = (more: Partial<Container> = {}, seconds = 2) => node.shell(counting(seconds), more);
  const logs = async (name: string, container = "c") => (await node.pods.logs(name, "-c", container)).split("\n");
  async function running(name: string, flags = "", spec: Partial<PodSpec> = {}) {
    await node.run(name, "", flags, { containers: [counter()], ...spec });
    await eventually(() => logs(name)).toContain("up");
    return node.jobOf(name);
  }
  /** The first status that says the pod is over must say all. */
  async function expectEnd(name: string, reason: string, disrupted: boolean, lines = ["TERM"]) {
    const isOver = (phase = "") => /Succeeded|Failed/.test(phase);
    let pod;
    await eventually(async () => isOver((pod = await node.pods.get(name))?.status?.phase), 120_000).toBe(true);
    expect(await logs(name)).toEqual(["up", ...lines, "saved", ""]);
    expect(pod.status).toMatchObject({ phase: "Failed", reason });
    expect(firstContainer(pod)?.state?.terminated?.exitCode).toBe(0);
    expect(condition(pod, "DisruptionTarget")?.reason).toBe(disrupted ? reason : undefined);
    expect(await node.pods.kubectl(["get", "pod", name, "--no-headers"])).toContain(` ${reason} `);
    if (disrupted) {
      await eventually(() => node.pods.events(name)).toContainEqual(
        expect.objectContaining({ type: "Warning", reason }),
      );
    }
    return pod;
  }
  const limitOf = (id: string) => node.slurm.run("squeue", "-h", "-j", id, "-o", "%l");
  return { node, counter, logs, running, expectEnd, limitOf };
}

describe("where Slurm signals every process", () => {
  const { node, counter, logs, running, expectEnd, limitOf } = useSite(fixtures.linuxproc);

  describe.concurrent("a pod", () => {
    test("has its grace period before its time limit, but at most half of it, and follows an extension", async () => {
      const spec = { terminationGracePeriodSeconds: 600, containers: [counter({ lifecycle: { preStop } })] };
      const extended = await running("extended", "--time=1", spec);
      // By its step it has learnt its first limit.
      await eventually(() => node.slurm.run("squeue", "-hs", "-j", extended, "-o", "%j")).toContain("notice");
      await node.slurm.run("scontrol", "update", `JobId=${extended}`, "TimeLimit=60");
      const id = await running("limited", "--partition=brief", spec);
      await expectEnd("limited", "DeadlineExceeded", false, ["hook", "TERM"]);
      await eventually(() => node.slurm.stateOf(id)).toBe("FAILED");
      const [minutes, seconds] = (await node.slurm.run("squeue", "-h", "-tall", "-j", id, "-o", "%M")).split(":");
      expect([Number(minutes), Number(seconds) >= 30]).toEqual([0, true]);
      expect(await logs("extended")).toEqual(["up", ""]);
    });

    test("fails and frees its host, if that can start no container", async () => {
      await node.run("hopeless", "", "", { containers: [node.shell("true", { name: "doomed" })] });
      const { status } = await node.pods.phase("hopeless", "Failed");
      expect(status).toMatchObject({
        reason: "CreateContainerError",
        message: expect.stringContaining("no user namespaces"),
      });
      await eventually(async () => node.slurm.stateOf(await node.jobOf("hopeless"))).toBe("FAILED");
    });

    test("is stopped in order at the start of GraceTime, and has longer than KillWait", async () => {
      const id = await running("graced", "--partition=graced --nodelist=graced", {
        initContainers: [counter({ name: "sidecar", restartPolicy: "Always" }, 0)],
        containers: [counter({ lifecycle: { preStop } }, 16)],
      });
      await node.slurm.preempt(id);
      await eventually(() => logs("graced")).toContain("TERM");
      expect(await logs("graced", "sidecar")).toEqual(["up", ""]);
      await expectEnd("graced", "SlurmJobPreempted", true, ["hook", "TERM"]);
      expect(await logs("graced", "sidecar")).toEqual(["up", "TERM", "saved", ""]);
    });

    test("gets one signal when it is preempted at once", async () => {
      await node.slurm.preempt(await running("sudden", "--partition=sudden"));
      await expectEnd("sudden", "SlurmJobPreempted", true);
    });

    test("gets one signal when its job is cancelled", async () => {
      await node.slurm.run("scancel", await running("cancelled"));
      await expectEnd("cancelled", "SlurmJobCancelled", false);
    });

    test("keeps its exit code, whenever Slurm's signal reaches the container's parent", async () => {
      const marker = `code-${node.prefix}`;
      await running("code", "", {
        containers: [node.shell(`trap 'exit 42' TERM; echo up; sleep 600 & wait # ${marker}`)],
      });
      const [container] = processesNaming(marker);
      const storm = 'kill "$1"; while kill "$2"; do :; done 2>/dev/null';
      await promisify(execFile)("sh", ["-c", storm, "sh", `${container}`, statusOf(container)("PPid")]);
      const pod = await node.pods.phase("code", "Failed");
      expect(firstContainer(pod)?.state?.terminated?.exitCode).toBe(42);
    });

    test("that shares its processes gets one signal too, and can still chown while it stops", async () => {
      const chowning = node.shell(counting(2).replace("echo saved", "chown 7 /tmp && echo saved"));
      await node.slurm.run(
        "scancel",
        await running("shared", "", { shareProcessNamespace: true, containers: [chowning] }),
      );
      await expectEnd("shared", "SlurmJobCancelled", false);
    });

    test("gets one signal when its job is requeued", async () => {
      const id = await running("requeued");
      await node.slurm.run("scontrol", "update", `JobId=${id}`, "Requeue=1");
      await node.slurm.run("scontrol", "requeue", id);
      await expectEnd("requeued", "SlurmJobRequeued", true);
    });

    test("that is being deleted gets no second signal from Slurm, and still dies with its job", async () => {
      const marker = `marker-${node.prefix}`;
      const id = await running("twice", "", {
        terminationGracePeriodSeconds: 600,
        containers: [node.shell(`${counting(600)} # ${marker}`)],
      });
      const { metadata } = (await node.pods.get("twice"))!;
      await node.pods.kubectl(["patch", "pod", "twice", "-p", '{"metadata":{"finalizers":["test/keep"]}}']);
      await node.pods.kubectl(["delete", "pod", "twice", "--wait=false"]);
      await eventually(() => logs("twice")).toContain("TERM");
      await node.slurm.run("scancel", id);
      const status = join(
        node.workDir,
        node.filesOf({ metadata }).find((path) => path.endsWith(metadata.uid))!,
        "status.json",
      );
      await eventually(() => readFileSync(status, "utf8")).toContain('"signalled":"terminated"');
      await node.pods.kubectl(["exec", "twice", "--", "sleep", "1"]);
      expect(await logs("twice")).toEqual(["up", "TERM", ""]);
      for (const pid of processesNaming(`${node.node}/${metadata.uid}`)) process.kill(pid, "SIGKILL");
      await eventually(() => processesNaming(marker)).toEqual([]);
      await node.pods.kubectl(["patch", "pod", "twice", "-p", '{"metadata":{"finalizers":null}}']);
    });

    test("asks for no more time than its deadline and grace period need", async () => {
      const spec = { activeDeadlineSeconds: 600 };
      await Promise.all(
        ["--time=1-0", "--time=5", ""].map((time, n) => node.run(`bound-${n}`, "true", `--hold ${time}`, spec)),
      );
      const limits = () => Promise.all([0, 1, 2].map(async (n) => limitOf(await node.jobOf(`bound-${n}`))));
      await eventually(limits).toEqual(["11:00", "5:00", "11:00"]);
    });
  });

  test("a pod hears of GraceTime while farlet is down, whatever its job asked for", async () => {
    const id = await running("unwatched", "--partition=graced --nodelist=unwatched --time=30 --gpus-per-node=1");
    await eventually(() => node.slurm.run("squeue", "-hs", "-j", id, "-o", "%j")).toContain("notice");
    await node.farlet.kill();
    try {
      await node.slurm.preempt(id);
      await eventually(() => node.slurm.stateOf(id)).toMatch(/FAILED|PREEMPTED/);
    } finally {
      await node.start();
    }
    await expectEnd("unwatched", "SlurmJobPreempted", true);
  });
});

describe("where Slurm signals the job's script alone", () => {
  const { node, counter, running, expectEnd } = useSite(fixtures.pgid);

  test("a cancelled pod gets its hook, and then its image's own signal", async () => {
    const { reference: image } = await node.registry.push("own-signal:1", { config: { StopSignal: "SIGUSR1" } });
    await node.slurm.run(
      "scancel",
      await running("own", "", { containers: [counter({ image, lifecycle: { preStop } })] }),
    );
    await expectEnd("own", "SlurmJobCancelled", false, ["hook", "USR1"]);
  });
});
