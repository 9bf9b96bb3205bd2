import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";
import * as resources from "../kube/api/resources.ts";
import type { Pod, PodSpec } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import type { ControlPlane } from "./control-plane/start.ts";
import { runProgram } from "./run-program.ts";
import { waitFor, type Verdict } from "./wait.ts";

/** A pod of the folder `examples/`, whose file has its name. */
export interface Example {
  name: string;
  path: string;
}

export function exampleNamed(name: string): Example {
  return { name, path: fileURLToPath(new URL(`../../examples/${name}.yaml`, import.meta.url)) };
}

export const hello = exampleNamed("hello");
export const exampleNamespace = "default";

type Ref = { namespace: string; name: string };

export const exampleLabel = "farlet.io/example";
export const stepMs = 90_000;

/** Runs the example in place of an earlier one, and gives its output as `kubectl logs` prints it. */
export async function runExample(
  { name, path }: Example,
  client: KubeClient,
  plane: ControlPlane,
  signal: AbortSignal,
): Promise<string> {
  const namespace = exampleNamespace;
  const pod = parse(readFileSync(path, "utf8")) as Pod;
  await replaceExample(client, { metadata: { ...pod.metadata, namespace }, spec: pod.spec }, signal);
  return outputOf(name, client, plane, signal);
}

/** What an example that is Ready has printed, once that is anything. */
export function outputOf(name: string, client: KubeClient, plane: ControlPlane, signal: AbortSignal): Promise<string> {
  const namespace = exampleNamespace;
  return waitFor(stepMs, signal, async () => {
    const verdict = judgeExample(await client.find(resources.pods, { namespace, name }, { signal }));
    if (!("done" in verdict)) return verdict;
    const env = {
      ...process.env,
      KUBECONFIG: plane.kubeconfig,
      KUBECACHEDIR: join(plane.dir, "control-plane", "kubectl"),
    };
    const output = await runProgram(plane.kubectl, ["logs", "-n", namespace, name], { env, timeoutMs: 30_000, signal });
    return output === "" ? { waiting: "the pod has printed nothing" } : { done: output };
  });
}

/** Creates the pod once an earlier example of its name has gone. */
export async function replaceExample(
  client: KubeClient,
  pod: { metadata: Ref & { labels?: Record<string, string> }; spec: PodSpec },
  signal: AbortSignal,
): Promise<void> {
  await waitFor(stepMs, signal, () => deleteEarlierExample(client, pod.metadata, signal));
  await client.create(resources.pods, pod as Pod, { signal });
}

/** The example is meant to stay up, so any end is a failure. */
export function judgeExample(pod: Pod | undefined): Verdict<true> {
  if (!pod) return { failed: "the pod was deleted" };
  const { phase = "Pending", reason, message, conditions = [], containerStatuses = [] } = pod.status ?? {};
  const { waiting, terminated } = containerStatuses[0]?.state ?? {};
  if (terminated) {
    return {
      failed: joined(
        `its container ended with exit code ${terminated.exitCode}`,
        terminated.reason,
        terminated.message,
      ),
    };
  }
  if (phase === "Failed" || phase === "Succeeded") return { failed: joined(`the pod is ${phase}`, reason, message) };
  if (conditions.some(({ type, status }) => type === "Ready" && status === "True")) return { done: true };
  const scheduling = conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
  const why = scheduling ?? waiting ?? { reason, message };
  return { waiting: joined(`the pod is ${phase}`, why.reason, why.message) };
}

async function deleteEarlierExample(
  client: KubeClient,
  { namespace, name }: Ref,
  signal: AbortSignal,
): Promise<Verdict<true>> {
  const old = (await client.find(resources.pods, { namespace, name }, { signal }))?.metadata;
  if (old) {
    if (!old.labels?.[exampleLabel]) return { failed: `a pod of your own is named ${name}, and is left as it is` };
    if (!old.deletionTimestamp) await client.delete(resources.pods, { namespace, name }, { uid: old.uid, signal });
    return { waiting: "the earlier example is still being deleted" };
  }
  const account = await client.find(resources.serviceAccounts, { namespace, name: "default" }, { signal });
  return account ? { done: true } : { waiting: "the namespace has no default service account" };
}

function joined(...parts: (string | undefined)[]): string {
  return parts.filter(Boolean).join(": ");
}
