import { controllerJob } from "../../app/controller-host.ts";
import { childController } from "../../async/abort.ts";
import { sleep, withDeadline } from "../../async/time.ts";
import type { Config } from "../../config/config.ts";
import { messageOf } from "../../data/errors.ts";
import { asLabelValue } from "../../kube/api/names.ts";
import { entryLabel } from "../../kube/api/nodes.ts";
import * as resources from "../../kube/api/resources.ts";
import type { Pod } from "../../kube/api/types.ts";
import { KubeClient } from "../../kube/client/client.ts";
import { loadConnection } from "../../kube/client/connection/load.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import { nodeLeaseNamespace } from "../../kube/runtime/lease.ts";
import { escapeControls } from "../../telemetry/log-text.ts";
import { silentLogger as log } from "../../telemetry/log.ts";
import { configOf, type ConfigOptions } from "../config-options.ts";
import { reportOf } from "./report.ts";
import { tablesOf } from "./tables.ts";

export interface StatusOptions extends Partial<ConfigOptions> {
  watch?: boolean;
  output: "table" | "json";
}

const redrawMs = 1000;

/** The cluster's pods may be many, and most of each is of no use here. */
function lean({ metadata: { deletionTimestamp, finalizers, name, namespace, uid }, spec, status }: Pod): Pod {
  const { nodeName, nodeSelector, affinity, tolerations } = spec;
  const placement = nodeName ? { nodeName } : { nodeSelector, affinity, tolerations };
  return {
    metadata: { name, namespace, uid, deletionTimestamp, finalizers },
    spec: { containers: [], ...placement },
    status,
  };
}

function selectorOf(config: Config | undefined): string {
  // No label's value is empty, so a configuration with no providers selects no node.
  return config ? `${entryLabel} in (${config.providers.map(({ node }) => asLabelValue(node)).join(",")})` : entryLabel;
}

/** Reads only the API, so it needs no farlet to be running, and works from any host. */
export async function runStatus({ watch, output, ...options }: StatusOptions, parent: AbortSignal): Promise<void> {
  const config =
    options.config === undefined ? undefined : await configOf({ ...options, config: options.config }, parent);
  const { kubeconfig, context } = config ?? options;
  const client = new KubeClient(await loadConnection({ kubeconfig, context }), { log });
  const stop = childController(parent);
  const { signal } = stop;
  let shown: string | undefined;
  const shared = { log, onError: (error: unknown) => shown === undefined && stop.abort(error) };
  const informers = {
    nodes: new Informer(client, resources.nodes, { ...shared, labelSelector: selectorOf(config) }),
    leases: new Informer(client, resources.leases, { ...shared, namespace: nodeLeaseNamespace }),
    pods: new Informer(client, resources.pods, { ...shared, transform: lean }),
  };
  const roles = config?.controllers.map(({ controller }) => controllerJob(controller));
  const entries = config?.providers.map(({ node }) => asLabelValue(node));
  try {
    for (const informer of Object.values(informers)) void informer.run(signal);
    await withDeadline(Infinity, signal, () => Promise.all(Object.values(informers).map(({ synced }) => synced)));
    do {
      const { nodes, leases, pods } = informers;
      const report = reportOf(
        { nodes: nodes.values(), leases: leases.values(), pods: pods.values(), roles, entries },
        Date.now(),
      );
      // In a copy that has gone stale, every Lease would seem to run out.
      const failure = nodes.failure ?? leases.failure ?? pods.failure;
      const [tables, json] = failure
        ? [`${escapeControls(messageOf(failure))}\n`, { error: messageOf(failure) }]
        : [tablesOf(report), report];
      const text = output === "json" ? `${JSON.stringify(json, null, watch ? 0 : 2)}\n` : tables;
      const between = watch && output === "table" ? (process.stdout.isTTY ? "\u001b[H\u001b[2J" : shown && "\n") : "";
      if (text !== shown) process.stdout.write((between ?? "") + text);
      shown = text;
      if (watch) await sleep(redrawMs, signal);
    } while (watch && !signal.aborted && process.stdout.writable);
  } finally {
    stop.abort();
    client.close();
  }
}
