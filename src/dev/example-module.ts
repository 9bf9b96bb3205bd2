import { withDeadline } from "../async/time.ts";
import * as resources from "../kube/api/resources.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { devBaseEnv, devBaseName } from "./base.ts";
import { exampleLabel, judgeExample, replaceExample, stepMs } from "./example.ts";
import { waitFor } from "./wait.ts";

/** Of the pod and its container, and so of the module and its path. */
export const exampleModule = "greeter";
export const exampleImages = {
  first: new URL("../../examples/module.js", import.meta.url).href,
  second: new URL("../../examples/module-v2.js", import.meta.url).href,
};

const ref = { namespace: "default", name: exampleModule };

/** Runs the example module in place of an earlier one, and gives its answer on the base's port. */
export async function runExampleModule(client: KubeClient, baseUrl: string, signal: AbortSignal): Promise<string> {
  const spec = {
    automountServiceAccountToken: false,
    nodeSelector: { "base.koupleless.io/name": devBaseName },
    tolerations: [
      { key: "schedule.koupleless.io/virtual-node", value: "True" },
      { key: "schedule.koupleless.io/node-env", value: devBaseEnv },
    ],
    containers: [{ name: exampleModule, image: exampleImages.first }],
  };
  await replaceExample(client, { metadata: { ...ref, labels: { [exampleLabel]: exampleModule } }, spec }, signal);
  return waitFor(stepMs, signal, async () => {
    const verdict = judgeExample(await client.find(resources.pods, ref, { signal }));
    if (!("done" in verdict)) return verdict;
    return withDeadline(10_000, signal, async (limited) => {
      const response = await fetch(`${baseUrl}/${exampleModule}`, { signal: limited });
      const text = await response.text();
      return response.ok ? { done: text } : { waiting: `the module answered ${response.status}` };
    });
  });
}
