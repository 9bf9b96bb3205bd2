import { defineProvider, PodRefusedError, selectLogLines } from "farlet";

/** A node whose containers are timers: each logs its arguments and completes after $SECONDS. */
export default defineProvider({
  type: "timer",
  start(context) {
    context.setNode({ name: context.node, capacity: { cpu: "8", memory: "16Gi" } });
    const pods = new Map();

    function finish(uid, name, exitCode) {
      const { containers, timers } = pods.get(uid);
      clearTimeout(timers[name]);
      if (containers[name].state.running) containers[name] = { state: { terminated: { exitCode } } };
      context.report(uid, { containers });
    }

    return {
      async ensure(pod, { resolveContainer }) {
        const { uid, namespace, name } = pod.metadata;
        if (pods.has(uid)) return;
        if (pod.spec.restartPolicy !== "Never") throw new PodRefusedError("Timers need restartPolicy: Never.");
        const resolved = await Promise.all(pod.spec.containers.map((container) => resolveContainer(container)));

        const entry = { workload: { uid, namespace, name }, containers: {}, timers: {}, logs: {} };
        pods.set(uid, entry);
        for (const [index, { name }] of pod.spec.containers.entries()) {
          const { args = [], env } = resolved[index];
          const seconds = Number(env.find((variable) => variable.name === "SECONDS")?.value ?? 1);
          entry.containers[name] = { state: { running: {} } };
          entry.logs[name] = args.map((text) => ({ time: new Date(), text }));
          entry.timers[name] = setTimeout(() => finish(uid, name, 0), seconds * 1000).unref();
        }
        context.report(uid, { containers: entry.containers });
      },
      stop({ uid }) {
        for (const name of Object.keys(pods.get(uid)?.containers ?? {})) finish(uid, name, 143);
      },
      remove({ uid }) {
        pods.delete(uid);
      },
      list: () => Array.from(pods.values(), ({ workload }) => workload),
      logs: (pod, container, options) => selectLogLines(pods.get(pod.metadata.uid)?.logs[container] ?? [], options),
    };
  },
});
