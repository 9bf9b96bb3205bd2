// The least that any kubelet must do: one status write for each pod. It has no nodes.
// --events also records that each container has started. Without --watch, it watches only once it is idle.

import { parseArgs } from "node:util";
import { events, pods } from "../../dist/kube/api/resources.js";
import { timestamp } from "../../dist/kube/api/time.js";
import { KubeClient } from "../../dist/kube/client/client.js";
import { loadConnection } from "../../dist/kube/client/connection/load.js";
import { silentLogger as log } from "../../dist/telemetry/log.js";

const { values: flags } = parseArgs({ options: { events: { type: "boolean" }, watch: { type: "boolean" } } });
const client = new KubeClient(await loadConnection(), { log });
const conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];

async function start({ metadata, spec, status: before }) {
  const now = timestamp(Date.now());
  const status = {
    ...before,
    phase: "Running",
    observedGeneration: 1,
    hostIP: "127.0.0.1",
    hostIPs: [{ ip: "127.0.0.1" }],
    podIP: "198.18.0.1",
    podIPs: [{ ip: "198.18.0.1" }],
    startTime: now,
    conditions: conditions.map((type) => ({ type, status: "True", observedGeneration: 1, lastTransitionTime: now })),
    containerStatuses: spec.containers.map(({ name, image, resources, volumeMounts }) => ({
      name,
      image,
      imageID: `floor://${image}`,
      containerID: `floor://${metadata.uid}-${name}-0`,
      ready: true,
      started: true,
      state: { running: { startedAt: now } },
      resources,
      allocatedResources: resources.requests,
      volumeMounts: volumeMounts.map(({ name: volume, mountPath, readOnly }) => ({
        name: volume,
        mountPath,
        readOnly,
        recursiveReadOnly: readOnly && "Disabled",
      })),
    })),
  };
  await client.update(pods, { metadata, spec, status }, { subresource: "status", asSent: true });
  const { namespace, name, uid } = metadata;
  for (const container of flags.events ? spec.containers : []) {
    const fieldPath = `spec.containers{${container.name}}`;
    await client.create(
      events,
      {
        metadata: { namespace, name: `${name}.${container.name}` },
        involvedObject: { apiVersion: "v1", kind: "Pod", namespace, name, uid, fieldPath },
        type: "Normal",
        reason: "Started",
        message: `Started container ${container.name}`,
        source: { component: "kubelet", host: spec.nodeName },
        reportingComponent: "kubelet",
        reportingInstance: spec.nodeName,
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      },
      { asSent: true },
    );
  }
}

async function watchFrom(resourceVersion) {
  const onEvent = (type, pod) => {
    resourceVersion = pod.metadata.resourceVersion;
    if (type === "ADDED") void start(pod);
  };
  for (;;) await client.watch(pods, { resourceVersion, shares: true, onEvent });
}

const bound = await client.list(pods, { notOlderThan: "0", shares: true });
if (flags.watch) void watchFrom(bound.resourceVersion);
const waiting = bound.items.values();
await Promise.all(
  Array.from({ length: 32 }, async () => {
    for (const pod of waiting) await start(pod);
  }),
);
if (!flags.watch) {
  const { items, resourceVersion } = await client.list(pods, { fieldSelector: "status.phase=Pending" });
  await Promise.all(items.map(start));
  await watchFrom(resourceVersion);
}
