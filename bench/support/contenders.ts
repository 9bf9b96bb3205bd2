// Each is a process of its own, which serves the nodes sim-0 and up.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheDir } from "../../src/host/program-cache.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { KubeClient } from "../../src/kube/client/client.ts";
import { farletCommand } from "../../test/support/farlet.ts";
import { missingProgram } from "../../test/support/interop.ts";
import { isTiny } from "./size.ts";

const peers = join(import.meta.dirname, "../peers");

function go(module: string, ...args: string[]) {
  const env = { ...process.env, CGO_ENABLED: "0" };
  return execFileSync("go", ["-C", join(peers, module), ...args], { env, encoding: "utf8" }).trim();
}

const built = new Map<string, string>();

/** Go's own cache makes a later build quick. */
function program(module: string, main = ".") {
  const path = join(cacheDir(process.env), `peer-${module}`);
  if (!built.has(module)) go(module, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, main);
  built.set(module, path);
  return path;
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
  prepare(plane: Plane, nodes: number): string[] | Promise<string[]>;
}

export const contenders = {
  farlet: {
    prepare({ dir }, count) {
      const providers = [{ type: "simulated", node: "sim", count, capacity: { pods: "10000" } }];
      // A hundred more ports than nodes, for those that other programs have.
      const kubelet = { address: "127.0.0.1", ports: `10250-${10349 + count}` };
      writeFileSync(join(dir, "farlet.json"), JSON.stringify({ stateDir: "state", kubelet, providers }));
      return [process.execPath, farletCommand, "run", "-c", join(dir, "farlet.json")];
    },
  },
  floor: { prepare: () => [process.execPath, join(peers, "floor.js")] },
  "vk-default": { needsGo: true, prepare: (_, count) => [program("virtual-kubelet"), `-nodes=${count}`] },
  "vk-tuned": {
    needsGo: true,
    // Enough workers to keep the API server busy, and no more: each node has its own.
    prepare: (_, count) => [
      program("virtual-kubelet"),
      `-nodes=${count}`,
      `-workers=${Math.max(2, Math.ceil(32 / count))}`,
    ],
  },
  kwok: {
    needsGo: true,
    async prepare({ dir, client }, count) {
      const path = program("kwok", "sigs.k8s.io/kwok/cmd/kwok");
      const module = go("kwok", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kwok");
      const stages = [
        "node/fast/node-initialize",
        "node/heartbeat-with-lease/node-heartbeat-with-lease",
        "pod/fast/pod-ready",
        "pod/fast/pod-delete",
      ];
      const options = {
        podPlayStageParallelism: 32,
        nodePlayStageParallelism: 4,
        nodeLeaseParallelism: 4,
        podsOnNodeSyncParallelism: 1,
        nodeLeaseDurationSeconds: 40,
        cidr: "10.0.0.0/8",
      };
      writeFileSync(
        join(dir, "kwok.yaml"),
        JSON.stringify({ apiVersion: "config.kwok.x-k8s.io/v1alpha1", kind: "KwokConfiguration", options }),
      );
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
    (name) => (only?.includes(name) ?? true) && !(lacksGo && (contenders[name] as Contender).needsGo),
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
