// Each fault begins, lasts for the time that it is given, and is over when it resolves.

import { existsSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { sleep } from "../../src/async/time.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { Pod } from "../../src/kube/api/types.ts";
import { takeAway } from "../support/absent-mount.ts";
import { eventually } from "../support/eventually.ts";
import { condition } from "../support/pods.ts";
import { jobIdKey } from "../support/slurm-node.ts";
import type { Churn } from "./churn.ts";
import type { World } from "./world.ts";

type Fault = (world: World, ms: number, random: () => number, churn: Churn) => Promise<unknown>;

async function outage(begin: () => unknown, ms: number, end: () => unknown) {
  await begin();
  await sleep(ms);
  await end();
}

const restart = (plane: World["home"], name: "apiServer" | "etcd", ms: number) =>
  outage(
    () => plane.stopComponent(name),
    ms,
    () => plane.startComponent(name),
  );

function refusing(code: number): Fault {
  return ({ gateway }, ms, random) =>
    outage(
      () =>
        (gateway.judge = () => (random() < 0.5 ? { code, takesEffect: code === 500 && random() < 0.5 } : undefined)),
      ms,
      () => (gateway.judge = () => undefined),
    );
}

/** Until the nodes have recovered, they may reject new pods as a kubelet does. */
function underPressure({ client }: World, churn: Churn, fault: () => Promise<unknown>) {
  return churn.excusing(wasRejected, async () => {
    await fault();
    const pressed = async () =>
      (await client.list(resources.nodes)).items.filter((node) => condition(node, "DiskPressure")?.status === "True");
    await churn.converge();
    await eventually(pressed).toEqual([]);
  });
}

const wasRejected = ({ status }: Pod) =>
  status?.reason === "Evicted" && !!status.message?.startsWith("Pod was rejected");
const wasPreempted = (pod: Pod) =>
  pod.status?.reason === "SlurmJobPreempted" && condition(pod, "DisruptionTarget")?.status === "True";

/** Files that farlet can make again, and the record of the first pod, which lasts. */
function tearable(stateDir: string) {
  const pods = join(stateDir, "providers/host/pods");
  const isLasting = (file: string) => existsSync(file) && readFileSync(file, "utf8").includes('"name":"host-1"');
  const lasting = readdirSync(pods).filter((uid) => isLasting(join(pods, uid, "spec.json")));
  const images = join(stateDir, "providers/containers/images");
  const pins = readdirSync(join(images, "pins")).map((name) => join(images, "pins", name));
  const locks = readdirSync(stateDir).filter((name) => name.startsWith("lock."));
  return [
    ...["kubelet-ports.json", "kubelet-certificate.json", "providers/hpc/partitions.json", ...locks].map((name) =>
      join(stateDir, name),
    ),
    join(images, "references.json"),
    ...pins,
    ...readdirSync(join(images, "images")).map((name) => join(images, "images", name, "image.json")),
    ...lasting.map((uid) => join(pods, uid, "spec.json")),
  ].filter(existsSync);
}

/** These start farlet anew, and so hide what it may have leaked. */
export const restartsFarlet = ["SIGKILL", "torn state files"];

export const faults: Record<string, Fault> = {
  SIGKILL: ({ farlet }, ms) =>
    outage(
      () => farlet.kill(),
      ms / 2,
      () => farlet.start(),
    ),
  // Up to three times as long, so that some outlast the Leases.
  SIGSTOP: ({ farlet }, ms) =>
    outage(
      () => farlet.child!.kill("SIGSTOP"),
      3 * ms,
      () => farlet.child!.kill("SIGCONT"),
    ),
  "API server restart": ({ home }, ms) => restart(home, "apiServer", ms / 2),
  "etcd restart": ({ home }, ms) => restart(home, "etcd", ms / 2),
  "remote cluster restart": ({ remote }, ms) => restart(remote, "apiServer", ms / 2),
  "slurmctld restart": ({ slurm }, ms) =>
    outage(
      () => slurm.stopController(),
      ms,
      () => slurm.startController(),
    ),
  "broker restart": ({ broker }, ms) => outage(broker.stop, ms, broker.start),
  "silent link": ({ gateway }, ms) =>
    outage(
      () => gateway.silence(),
      ms,
      () => (gateway.isSilent = false),
    ),
  "429s": refusing(429),
  "500s": refusing(500),
  // An API server that starts knows no version from before, so whatever farlet remembers is too old.
  async "compacted watches"({ farlet, home, gateway }) {
    farlet.child!.kill("SIGSTOP");
    gateway.cut();
    await home.kubectl(["annotate", "--overwrite", "namespace", "default", `at=${Date.now()}`]);
    await restart(home, "apiServer", 0);
    farlet.child!.kill("SIGCONT");
  },
  async "expired credentials"(world, ms) {
    const before = world.gateway.seen[401];
    await world.revokeToken();
    await eventually(() => world.gateway.seen[401]).toBeGreaterThan(before);
    await sleep(ms);
    world.revokeToken = await world.renewToken();
  },
  "full disk": (world, ms, _, churn) =>
    underPressure(world, churn, async () => {
      // What pods that go leave free is taken too.
      const topUp = setInterval(() => world.disk.fill(), 50);
      await outage(
        () => world.disk.fill(),
        ms,
        () => clearInterval(topUp),
      );
      world.disk.free();
    }),
  "greedy pod": (world, _, random, churn) =>
    underPressure(world, churn, async () => {
      const pod = await churn.fillDisk(random() < 0.5 ? "containers" : "hpc-main");
      expect(pod?.status).toMatchObject({ reason: "Evicted", message: expect.stringContaining("ephemeral-storage") });
      expect(condition(pod, "DisruptionTarget")?.reason).toBe("TerminationByKubelet");
    }),
  // Up to three times as long, so that most outlast a check of the backends.
  async "absent mounts"({ disk, workDisk }, ms) {
    const returns = [disk, workDisk].map(({ path }) => takeAway(path));
    await sleep(3 * ms);
    expect(
      returns.flatMap((bringBack) => bringBack()),
      "made beneath a mount point",
    ).toEqual([]);
  },
  preemption: ({ slurm }, _ms, _random, churn) =>
    churn.excusing(wasPreempted, async () => {
      const urgent = await slurm.preempt(churn.lastingOn("hpc-main")?.metadata.annotations?.[jobIdKey] ?? "");
      await eventually(() => slurm.stateOf(urgent)).toBe("COMPLETED");
      await churn.replaceLasting("hpc-main");
    }),
  // Pods have their whole lives, and others begin, between the snapshot and its return.
  async "restored etcd"({ home }, _ms, _random, churn) {
    const snapshot = await home.snapshot();
    await churn.converge();
    await churn.rewind(() => home.restore(snapshot));
    rmSync(snapshot, { recursive: true });
  },
  async "torn state files"({ farlet, stateDir }, _, random) {
    await farlet.kill();
    for (const file of tearable(stateDir)) truncateSync(file, Math.floor(random() * statSync(file).size * 0.9));
    writeFileSync(join(stateDir, "state.json.1-half.tmp"), '{"version":1,"rep');
    await farlet.start();
  },
};
