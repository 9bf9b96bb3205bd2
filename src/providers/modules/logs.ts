import { isDnsSubdomain, type KubeClient, type Pod, podLog, resources } from "../../exports/kube.ts";
import { selectLogLines, type LogLine, type LogOptions } from "../../exports/sdk.ts";
import type { Base } from "./base.ts";
import { failedInstallLog } from "./failed-install.ts";

/** A Node.js base keeps a log for each module. A Java base has one for all, which is that of its own pod. */
export async function* moduleLog(
  client: KubeClient,
  { sender, record, modules }: Base,
  { metadata: { namespace, uid } }: Pod,
  bizName: string,
  options: LogOptions,
): AsyncGenerator<Uint8Array | string> {
  const { follow, previous, tailLines, since, signal } = options;
  if (record.runtime && sender.logs) {
    const query = { bizName, namespace, follow, previous, tailLines, sinceMs: since?.getTime() };
    const entries = sender.logs(record, query, signal);
    async function* lines(): AsyncGenerator<LogLine> {
      for await (const { time, text } of entries) yield { time: new Date(time), text };
    }
    yield* selectLogLines([], { ...options, follow: true }, lines());
    return;
  }
  const answer = failedInstallLog(modules?.claimsOf(uid)?.get(bizName), previous);
  if (answer) {
    yield* selectLogLines(answer, options);
    return;
  }
  // Only in the module's namespace: the caller may read logs there, and a heartbeat can name any pod.
  const ref = { namespace, name: record.localHostName };
  const pod = isDnsSubdomain(ref.name) ? await client.find(resources.pods, ref, { signal }) : undefined;
  if (!pod || pod.spec.nodeName?.startsWith("vnode.")) {
    throw new Error(`a Java base's log is that of its pod, and the namespace ${namespace} has no base "${ref.name}"`);
  }
  const names = pod.spec.containers.map(({ name }) => name);
  const usual = names.includes("base") ? "base" : (names[0] ?? "");
  yield* podLog(client, ref, pod.metadata.labels?.["base.koupleless.io/container-name"] ?? usual, options);
}
