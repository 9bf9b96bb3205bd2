import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isDnsLabel } from "../../../src/kube/api/names.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { isInterrupted, remoteFacts } from "../../../src/providers/cluster/pod/facts.ts";
import { hostAccessRefusal } from "../../../src/providers/cluster/pod/host-access.ts";
import { sourcesOf } from "../../../src/providers/cluster/pod/references.ts";
import { remotePod } from "../../../src/providers/cluster/pod/remote-pod.ts";
import { firstVersion, mainPatch, resizePatch } from "../../../src/providers/cluster/pod/updates.ts";
import { remoteNamespaceOf } from "../../../src/providers/cluster/remote/namespace-names.ts";

const destination = {
  namespace: "far",
  origin: "0a1b2c3d",
  owner: undefined,
  nameOf: ({ name }) => name,
  hostIP: "10.0.0.1",
  homeServer: new URL("https://[fd00::1]"),
};
const podOf = (spec: object = {}, container: object = {}) =>
  ({
    metadata: { namespace: "near", name: "p", uid: "u" },
    spec: { containers: [{ name: "c", image: "i", ...container }], ...spec },
  }) as Pod;

test("namespaces of any length, and of two homes, map to valid names that differ", () => {
  const name = fc
    .tuple(fc.nat(60), fc.stringMatching(/^[ab]{1,3}$/))
    .map(([length, tail]) => "a".repeat(length) + tail);
  const home = fc.tuple(name, fc.constantFrom("0a1b2c3d", "ffffffff"));
  fc.assert(
    fc.property(home, home, (...homes) => {
      const [first, second] = homes.map(([namespace, origin]) =>
        remoteNamespaceOf(namespace, { remoteNamespaces: "suffixed" }, origin)!,
      );
      expect([isDnsLabel(first), first === second]).toEqual([true, homes[0].join() === homes[1].join()]);
    }),
  );
  expect(remoteNamespaceOf("constructor", { remoteNamespaces: {} }, "0a1b2c3d")).toBeUndefined();
});

test("fields that farlet does not know are kept, at any depth", () => {
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 3 }), (future) => {
      const { spec } = remotePod(podOf({ future, volumes: [{ name: "v", future }] }, { future }), destination);
      expect([spec, spec.containers[0], spec.volumes![0]].map((part) => JSON.stringify(part["future"]))).toEqual(
        Array(3).fill(JSON.stringify(future)),
      );
    }),
  );
});

test("every kind of reference is found, and nothing else that has a name", () => {
  const volumes = [
    { name: "a", csi: { driver: "d", nodePublishSecretRef: { name: "csi" }, volumeAttributes: { secretName: "no" } } },
    { name: "b", azureFile: { secretName: "azure", shareName: "no" } },
    {
      name: "c",
      projected: {
        sources: [{ secret: { name: "projected" } }, { configMap: { name: "map", items: [{ key: "k", path: "p" }] } }],
      },
    },
  ];
  const env = [{ name: "no", valueFrom: { secretKeyRef: { name: "key", key: "k" } } }];
  const found = sourcesOf(podOf({ volumes, imagePullSecrets: [{ name: "pull" }] }, { env }).spec);
  expect(found.map(({ kind, name, isOptional }) => `${kind} ${name}${isOptional ? "?" : ""}`).sort()).toEqual([
    "ConfigMap map",
    ...["azure", "csi", "key", "projected", "pull?"].map((name) => `Secret ${name}`),
  ]);
});

test.for([
  ["hostNetwork", podOf({ hostNetwork: true }, { ports: [{ containerPort: 1, hostPort: 1 }] })],
  ["hostPorts", podOf({}, { ports: [{ containerPort: 1, hostPort: 1 }] })],
  ["privileged", podOf({ securityContext: { seLinuxOptions: { type: "spc_t" } } })],
  ["hostPath", podOf({ volumes: [{ name: "v", hostPath: { path: "/" } }] })],
  ["privileged", podOf({ ephemeralContainers: [{ name: "e", securityContext: { privileged: true } }] })],
  ["privileged", podOf({}, { securityContext: { capabilities: { add: ["cap_sys_admin"] } } })],
] as const)("a pod with %s is refused unless the operator allows it", ([kind, { spec }]) => {
  expect(hostAccessRefusal(spec, [])).toContain(`does not list ${kind}`);
  expect(hostAccessRefusal(spec, [kind])).toBeUndefined();
});

test("what a remote webhook has changed or added causes no write, and is not shown", () => {
  const wanted = remotePod(podOf(), destination);
  const there = firstVersion(wanted, {}, false);
  there.spec = {
    ...there.spec,
    containers: [{ name: "c", image: "mirror/i", resources: { limits: { cpu: "1" } } }, { name: "mesh" }],
  };
  there.status = {
    containerStatuses: ["c", "mesh"].map((name) => ({ name, state: { running: {} }, restartCount: 0 }) as never),
  };
  expect([mainPatch(wanted, there, true), resizePatch(wanted, there)]).toEqual([undefined, undefined]);
  expect(Object.keys(remoteFacts(podOf(), there, { containers: {} }, (address) => address).containers)).toEqual(["c"]);
});

test("a change of labels sends no image, and a change of one image no other", () => {
  const containers = [
    { name: "a", image: "1" },
    { name: "b", image: "1" },
  ];
  const there = firstVersion(remotePod(podOf({ containers }), destination), {}, false);
  const changed = remotePod(podOf({ containers: [containers[0], { name: "b", image: "2" }] }), destination);
  expect(mainPatch(changed, there, true)?.body.spec).toMatchObject({ containers: [{ name: "b", image: "2" }] });
});

describe("what the remote's controllers do to a pod", () => {
  const running = { name: "c", state: { running: {} }, ready: true, restartCount: 0 };
  const there = (restartPolicy: string, status: object) =>
    ({ ...podOf({ restartPolicy }), status: { containerStatuses: [running], ...status } }) as Pod;
  const factsOf = (remote: Pod) => remoteFacts(remote, remote, { containers: {} }, (address) => address);

  test("one that is made again and finds no node says so", () => {
    const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "0/1 nodes" }];
    const remote = { ...firstVersion(podOf(), { c: 1 }, false), status: { conditions } };
    const before = { containers: { c: { state: { waiting: { reason: "ContainerCreating" } } } } };
    expect(remoteFacts(podOf(), remote, before, String).containers.c.state.waiting).toEqual({
      reason: "Unschedulable",
      message: "In the remote cluster: 0/1 nodes",
    });
  });

  test("one on a dead node is not ready", () => {
    const conditions = [
      { type: "Ready", status: "False" },
      { type: "ContainersReady", status: "True" },
    ];
    expect(factsOf(there("Always", { phase: "Running", conditions })).containers.c.ready).toBe(false);
  });

  test.for(["Never", "OnFailure", "Always"])("one whose node was deleted has not finished, under %s", (policy) => {
    const conditions = [{ type: "DisruptionTarget", status: "True", reason: "DeletionByPodGC" }];
    expect(isInterrupted(there(policy, { phase: "Failed", conditions }))).toBe(true);
  });

  test("one that has failed by a container's own policy needs no other reason", () => {
    const containerStatuses = [{ ...running, state: { terminated: { exitCode: 3 } } }];
    const remote = {
      ...podOf({ restartPolicy: "Always" }, { restartPolicy: "Never" }),
      status: { phase: "Failed", containerStatuses },
    };
    expect(factsOf(remote).failure).toBeUndefined();
  });

  test.for([
    ["Always", "Succeeded", 0, "RemotePodFailed"],
    ["Never", "Failed", 0, "RemotePodFailed"],
    ["Never", "Failed", 3, undefined],
    ["Never", "Succeeded", 0, undefined],
  ] as const)("under %s, %s with the exit code %i has the reason %s", ([policy, phase, exitCode, reason]) => {
    const containerStatuses = [{ ...running, state: { terminated: { exitCode } } }];
    expect(factsOf(there(policy, { phase, containerStatuses })).failure?.reason).toBe(reason);
  });
});
