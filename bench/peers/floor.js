// The least that any kubelet must do: one status write for each pod. It has no nodes, and watches only once it is idle.

import { pods } from "../../dist/kube/api/resources.js";
import { timestamp } from "../../dist/kube/api/time.js";
import { KubeClient } from "../../dist/kube/client/client.js";
import { loadConnection } from "../../dist/kube/client/connection/load.js";
import { silentLogger as log } from "../../dist/telemetry/log.js";

const client = new KubeClient(await loadConnection(), { log });

function makeReady({ metadata, spec, status: before }) {
  const now = timestamp(Date.now());
  const status = {
    ...before,
    phase: "Running",
    podIP: "198.18.0.1",
    startTime: now,
    conditions: ["Initialized", "PodScheduled", "ContainersReady", "Ready"].map((type) => ({
      type,
      status: "True",
      lastTransitionTime: now,
    })),
    containerStatuses: spec.containers.map(({ name, image }) => ({
      name,
      image,
      ready: true,
      state: { running: { startedAt: now } },
    })),
  };
  return client.update(pods, { metadata, spec, status }, { subresource: "status", asSent: true });
}

const waiting = (await client.list(pods, { notOlderThan: "0" })).items.values();
await Promise.all(
  Array.from({ length: 32 }, async () => {
    for (const pod of waiting) await makeReady(pod);
  }),
);
const { items, resourceVersion } = await client.list(pods, { fieldSelector: "status.phase=Pending" });
await Promise.all(items.map(makeReady));
await client.watch(pods, { resourceVersion, onEvent: (type, pod) => type === "ADDED" && void makeReady(pod) });
