import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { candidatesOnPath } from "../host/programs.ts";
import { shellQuote } from "../host/shell-quote.ts";
import { exampleImages, exampleModule } from "./example-module.ts";
import { hello } from "./example.ts";

/** Shell lines that work as they are, one after the other. */
export function kubectlLines(
  { kubeconfig, kubectl }: { kubeconfig: string; kubectl: string },
  withExample: boolean,
  env: NodeJS.ProcessEnv,
): string[] {
  const { name, path } = hello;
  // Under `npm start` our PATH is longer than the user's, so only a kubectl outside node_modules is surely theirs.
  const isOnPath = candidatesOnPath("kubectl", env)[0] === kubectl && !kubectl.includes("/node_modules/");
  const lines = [`export KUBECONFIG=${shellQuote(kubeconfig)}`];
  if (!isOnPath) lines.push(`export PATH=${shellQuote(dirname(kubectl))}:"$PATH"`);
  if (!withExample) return [...lines, "kubectl get nodes -o wide"];
  return [
    ...lines,
    "kubectl get nodes,pods",
    `kubectl logs ${name}`,
    `kubectl exec ${name} -- uname -sr`,
    `kubectl delete pod ${name}`,
    `kubectl apply -f ${shellQuote(path)}`,
  ];
}

/** Shell lines that follow those for kubectl. */
export function moduleLines(baseUrl: string): string[] {
  const curl = `curl ${baseUrl}/${exampleModule}`;
  const swap = `kubectl set image pod/${exampleModule} ${exampleModule}=${shellQuote(exampleImages.second)}`;
  return [curl, swap, `kubectl logs ${exampleModule}`, curl];
}

export function rolloutLines(baseUrl: string): string[] {
  return [`node ${shellQuote(fileURLToPath(new URL("../../examples/rollout.js", import.meta.url)))} ${baseUrl}`];
}
