// Each is a process of its own, which serves the nodes sim-0 and up.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { cacheDir } from "../../src/host/program-cache.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { KubeClient } from "../../src/kube/client/client.ts";
import { farletCommand } from "../../test/support/farlet.ts";
import { missingProgram } from "../../test/support/interop.ts";
import { kwokStages } from "./kwok-stages.ts";
import { isTiny } from "./size.ts";

const peers = join(import.meta.dirname, "../peers");

async function go(module: string, ...args: string[]) {
  const env = { ...process.env, CGO_ENABLED: "0" };
  return (await promisify(execFile)("go", ["-C", join(peers, module), ...args], { env })).stdout.trim();
}

const built = new Set<string>();

/** Go's own cache makes a later build quick. */
async function program(module: string, main = ".") {
  const path = join(cacheDir(process.env), `peer-${module}`);
  if (!built.has(module)) await go(module, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, main);
  built.add(module);
  return path;
}

export interface Task {
  nodes: number;
  /** Whether it records `Started` and `Killing` for each container. */
  events: boolean;
}

/** The control plane that a contender runs against. */
interface Plane {
  dir: string;
  kubeconfig: string;
  client: KubeClient;
}

interface Contender {
  needsGo?: boolean;
  /** Gives its command. What it does meanwhile is not timed. */
  prepare(plane: Plane, task: Task): string[] | Promise<string[]>;
}

function farlet(command: string, { dir }: Plane, { nodes: count, events }: Task) {
  const providers = [
    { type: "simulated", node: "sim", count, capacity: { pods: "10000" }, ...(!events && { events }) },
  ];
  // A hundred more ports than nodes, for those that other programs have.
  const kubelet = { address: "127.0.0.1", ports: `10250-${10349 + count}` };
  writeFileSync(join(dir, "farlet.json"), JSON.stringify({ stateDir: "state", kubelet, providers }));
  return [process.execPath, command, "run", "-c", join(dir, "farlet.json")];
}

function floor({ events }: Task, ...flags: string[]) {
  return [process.execPath, join(peers, "floor.js"), ...flags, ...(events ? ["--events"] : [])];
}

async function virtualKubelet({ nodes, events }: Task, ...flags: string[]) {
  return [await program("virtual-kubelet"), `-nodes=${nodes}`, `-events=${events}`, ...flags];
}

export const contenders = {
  farlet: { prepare: (plane, task) => farlet(farletCommand, plane, task) },
  released: { prepare: (plane, task) => farlet(join(process.env.RELEASED!, "dist/cli/main.js"), plane, task) },
  floor: { prepare: (_, task) => floor(task) },
  "floor-watching": { prepare: (_, task) => floor(task, "--watch") },
  "vk-default": { needsGo: true, prepare: (_, task) => virtualKubelet(task) },
  "vk-tuned": {
    needsGo: true,
    // Enough workers to keep the API server busy, and no more: each node has its own.
    prepare: (_, task) => virtualKubelet(task, `-workers=${Math.max(2, Math.ceil(32 / task.nodes))}`),
  },
  kwok: {
    needsGo: true,
    async prepare({ dir, client }, { nodes: count, events }) {
      const path = await program("kwok", "sigs.k8s.io/kwok/cmd/kwok");
      const module = await go("kwok", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kwok");
      const stages = ["node/fast/node-initialize", "node/heartbeat-with-lease/node-heartbeat-with-lease"];
      const options = {
        podPlayStageParallelism: 32,
        nodePlayStageParallelism: 4,
        nodeLeaseParallelism: 4,
        podsOnNodeSyncParallelism: 1,
        nodeLeaseDurationSeconds: 40,
        cidr: "10.0.0.0/8",
      };
      const configuration = { apiVersion: "config.kwok.x-k8s.io/v1alpha1", kind: "KwokConfiguration", options };
      const documents = [configuration, ...kwokStages(events)].map((document) => JSON.stringify(document));
      writeFileSync(join(dir, "kwok.yaml"), documents.join("\n---\n"));
      // It registers no nodes itself.
      for (let index = 0; index < count; index++)
        await client.create(resources.nodes, { metadata: { name: `sim-${index}` } });
      const configs = [
        join(dir, "kwok.yaml"),
        ...stages.map((stage) => join(module, "kustomize/stage", `${stage}.yaml`)),
      ];
      return [path, "--manage-all-nodes", "-v=warn", ...configs.map((file) => `--config=${file}`)];
    },
  },
} satisfies Record<string, Contender>;

export type ContenderName = keyof typeof contenders;

/** Those of `names` that were asked for, and can run here. */
export function available(...names: ContenderName[]) {
  const only = process.env.BENCH_ONLY?.split(",");
  const lacksGo = isTiny || missingProgram("go");
  if (lacksGo && !isTiny) console.log("Go is not installed, so the Go peers are left out.");
  return names.filter(
    (name) =>
      (only?.includes(name) ?? true) &&
      (name !== "released" || process.env.RELEASED) &&
      !(lacksGo && (contenders[name] as Contender).needsGo),
  );
}

export function launch([path, ...args]: string[], { dir, kubeconfig }: Plane) {
  const logFile = join(dir, "contender.log");
  const log = openSync(logFile, "a");
  const child = spawn(path, args, {
    cwd: dir,
    env: { ...process.env, KUBECONFIG: kubeconfig, HOME: dir },
    stdio: ["ignore", log, log],
  });
  closeSync(log);
  const exited = once(child, "exit");
  const failed = exited.then(() =>
    child.killed
      ? new Promise<never>(() => {})
      : Promise.reject(new Error(`${path} ended: ${readFileSync(logFile, "utf8").slice(-2000)}`)),
  );
  failed.catch(() => {});
  return { pid: child.pid!, began: performance.now(), failed, kill: () => (child.kill("SIGKILL"), exited) };
}
