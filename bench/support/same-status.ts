import { expect } from "vitest";
import type { Pod } from "../../src/kube/api/types.ts";

/** The API server's work grows with a status, so no contender may leave out a field that another writes. */
export function expectKubeletsStatus({ spec, status }: Pod) {
  const text = expect.any(String);
  const conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
  expect(status).toMatchObject({
    observedGeneration: 1,
    conditions: conditions.map((type) => ({ type, status: "True", observedGeneration: 1, lastTransitionTime: text })),
    hostIPs: [{ ip: text }],
    podIPs: [{ ip: text }],
    startTime: text,
    containerStatuses: spec.containers.map(({ name, image, resources, volumeMounts }) => ({
      name,
      image,
      imageID: expect.stringContaining(image!),
      containerID: text,
      ready: true,
      started: true,
      state: { running: { startedAt: text } },
      resources,
      allocatedResources: resources!.requests,
      volumeMounts: volumeMounts!.map(({ mountPath }) => ({ mountPath })),
    })),
  });
}
