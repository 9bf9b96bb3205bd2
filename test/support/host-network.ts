// What a user checks of pods on their host's network, on any node that runs real containers.

import type { Container, PodSpec } from "../../src/kube/api/types.ts";
import { manifestsOf } from "./cluster.ts";
import { outputOf, type ContainerNode } from "./container-fixture.ts";
import { eventually } from "./eventually.ts";
import { callApi, curlImage } from "./pod-network.ts";
import { freePort } from "./ports.ts";

export const quick = { terminationGracePeriodSeconds: 1 };

export function service(name: string, spec: object) {
  return { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { selector: { app: name }, ...spec } };
}

export function applyAll({ pods }: Pick<ContainerNode, "pods">, ...objects: object[]) {
  return pods.kubectl(["apply", "-f", "-"], { input: manifestsOf(objects) });
}

/** Kubernetes's own pattern for a Job whose pods find each other. Gives what both have printed. */
export async function runIndexedJob(node: ContainerNode, more: Partial<Container> = {}) {
  const port = await freePort();
  const script = `if [ $JOB_COMPLETION_INDEX = 0 ]; then nc -l -p ${port} -e sh -c 'read n; echo sum $((n + 1)) | tee /sum'; cat /sum
    else until echo 2 | nc train-0.train ${port} 2>/dev/null; do sleep 1; done; fi`;
  const containers = [node.shell(script.replaceAll("$", "$$$$"), more)];
  const { spec } = node.pods.manifest("", { subdomain: "train", restartPolicy: "Never", containers });
  const template = { metadata: { labels: { app: "train" } }, spec };
  await applyAll(node, service("train", { clusterIP: "None" }), {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: "train" },
    spec: { completionMode: "Indexed", completions: 2, parallelism: 2, backoffLimit: 0, template },
  });
  const states = () => node.pods.kubectl(["get", "pods", "-l", "app=train", "-o", "wide", "--no-headers"]);
  await eventually(states).toMatch(/Completed.*Completed/s);
  return node.pods.kubectl(["logs", "-l", "app=train"]);
}

/** The address that the pod is given, on a line, and the API server's answer. */
export async function apiFromPod(node: ContainerNode, name: string, spec: Partial<PodSpec> = {}) {
  const script = `echo $(KUBERNETES_PORT); ${callApi()}`;
  return outputOf(node, name, script, { image: await curlImage(node) }, spec);
}
