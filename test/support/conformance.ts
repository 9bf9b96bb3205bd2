import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import type { Cluster } from "./cluster.ts";

const suite = fileURLToPath(new URL("../../conformance", import.meta.url));

export const conformanceCases = readdirSync(join(suite, "cases"))
  .filter((file) => file.endsWith(".sh"))
  .map((file) => file.slice(0, -".sh".length));

/** They need an address for each pod, Services and cluster DNS. */
export const networkCases = conformanceCases.filter((name) => name.startsWith("network-"));

const few = [
  "active-deadline",
  "debug",
  "events",
  "image-update-init",
  "no-such-command",
  "probe-redirect",
  "sidecar-startup",
  "volume-configmap",
];
/** With `few`, at least one case for each thing that a node does. */
const sample = [
  ...few,
  "attach",
  "crash-loop",
  "env-expansion",
  "exec-terminal",
  "graceful-stop",
  "hostname-subdomain",
  "init-retry",
  "logs-follow",
  "network-service",
  "port-forward",
  "post-start-order",
  "readiness-gate",
  "security-non-root",
  "stats",
  "status-running",
  "termination-message",
  "volume-token",
];

/**
 * `chosen` is `all`, `sample`, `few`, `network`, or names with commas between them.
 * Without `podNetwork`, the first three leave out the network's cases.
 */
export function chooseCases(chosen: string, { podNetwork }: { podNetwork: boolean }): string[] {
  if (chosen === "network") return networkCases;
  const group = { all: conformanceCases, sample, few }[chosen];
  return group?.filter((name) => podNetwork || !networkCases.includes(name)) ?? chosen.split(",");
}

export interface ConformanceTarget {
  cluster: Cluster;
  node: string;
  /** What `conformanceImages` gives. */
  images: { image: string; image2: string };
  /** Default: every case. */
  cases?: string[];
  /** Writes the node's answers into the cases. Only for a real kubelet. */
  record?: boolean;
}

/** Gives "ok" for each case that answered as the kubelet did, and otherwise "not ok" with the difference. */
export async function runConformance(target: ConformanceTarget): Promise<Record<string, string>> {
  const { cluster, node, images, cases = conformanceCases, record } = target;
  // Given no names, `run` would run every case.
  if (cases.length === 0) return {};
  const child = spawn(join(suite, "run"), record ? ["--record", ...cases] : cases, {
    stdio: ["ignore", "pipe", "pipe"],
    env: {
      ...process.env,
      PATH: [dirname(cluster.kubectlPath), process.env.PATH].join(delimiter),
      ...cluster.kubectlEnv,
      // Apart from the ports from 12000 on that other tests have chosen.
      PORTS: "13000-19999",
      NODE: node,
      IMAGE: images.image,
      IMAGE2: images.image2,
    },
  });
  const [report, errors, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  if (code !== 0 && code !== 1) throw new Error(`conformance/run exited with ${code}: ${errors}`);

  const results: Record<string, string> = Object.fromEntries(cases.map((name) => [name, `no result\n${errors}`]));
  for (const [, verdict, name, difference] of report.matchAll(/^(ok|not ok) (\S+)((?:\n {4}[^\n]*)*)/gm)) {
    results[name] = verdict + difference;
  }
  return results;
}
