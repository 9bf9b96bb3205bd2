import * as resources from "../../src/kube/api/resources.ts";
import type { Pod, PodSpec } from "../../src/kube/api/types.ts";
import { advertisements, tunnelEndpoints } from "../../src/providers/cluster/node/kinds.ts";
import { cluster } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { runFarlet, type FarletProcess } from "./farlet.ts";
import type { Peering } from "./peering.ts";
import { shell } from "./pods.ts";

export const sleeper = shell("trap 'exit 0' TERM; echo up; sleep 600 & wait");

/** Binds a pod to the node through the API, which is cheaper than kubectl and works while the node is not Ready. */
export function send({ pods, node }: Peering, name: string, spec: Partial<PodSpec> = {}, metadata: object = {}) {
  const bound = { nodeName: node, nodeSelector: {}, containers: [sleeper], terminationGracePeriodSeconds: 5, ...spec };
  return pods.client.create(resources.pods, pods.manifest(name, bound, metadata) as Pod);
}

/** Gives the remote pod, once the one at home is Ready. */
export async function running(west: Peering, name: string, spec?: Partial<PodSpec>, metadata?: object) {
  await send(west, name, spec, metadata);
  await west.pods.ready(name);
  return (await west.find(resources.pods, name))!;
}

export async function removeAtHome({ pods }: Peering, name: string, gracePeriodSeconds?: number) {
  await pods.client.delete(resources.pods, { namespace: pods.namespace, name }, { gracePeriodSeconds });
}

export function hasReason(west: Peering, name: string, reason: string) {
  return west.pods.until(name, ({ status }) => status?.reason === reason).then(({ status }) => status!.message);
}

/** As an operator would, without looking at what is there. */
export async function setOffer({ pods, node: name }: Peering, spec: object) {
  const patch = [{ op: "replace", path: "/spec", value: spec }];
  if (await pods.client.find(advertisements, { name }))
    await pods.client.patch(advertisements, { name }, patch, { type: "json" });
  else await pods.client.create(advertisements, { metadata: { name }, spec } as never);
}

export async function setTunnel({ pods, node: name }: Peering, state: string, spec?: object) {
  if (spec) await pods.client.create(tunnelEndpoints, { metadata: { name }, spec });
  await pods.client.patch(tunnelEndpoints, { name }, { status: { state } }, { type: "merge", subresource: "status" });
}

export function nodeIs(west: Peering, reason: string) {
  return eventually(async () => (await west.readiness())?.reason).toBe(reason);
}

export async function doctorFinding(farlet: FarletProcess, entry: object, subject: string) {
  // doctor binds the whole range, so it must not be that of the farlets that other tests start, or of another file's doctor.
  const first = 12_030 + 10 * Number(process.env.VITEST_POOL_ID);
  const kubelet = { ports: `${first}-${first + 9}` };
  farlet.configure(cluster, { kubeconfig: cluster.kubeconfig, kubelet, providers: [entry] });
  const { stdout } = await runFarlet("doctor", "-c", farlet.file);
  return new RegExp(`^(\\w+) +\\S+: ${subject} +(.*)`, "m").exec(stdout)?.slice(1).join(": ");
}
