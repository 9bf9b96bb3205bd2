import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { settingsOf } from "../../../src/controllers/collaset/api/settings.ts";
import { Disruptions } from "../../../src/controllers/collaset/lifecycle/disruptions.ts";
import { deletionRank, sortedBy } from "../../../src/controllers/collaset/plan/order.ts";
import { canonical, canonicalText } from "../../../src/controllers/collaset/template/canonical.ts";
import { changeImages, imageAwaited } from "../../../src/controllers/collaset/update/images.ts";
import { standardInPlace } from "../../../src/controllers/collaset/update/standard.ts";
import { goJson } from "../../../src/kube/api/go-json.ts";
import { formatSelector, selects } from "../../../src/kube/api/label-selector.ts";

test("each rule of the victims' order decides before all later ones", () => {
  const ready = (status: string, lastTransitionTime?: string) => ({
    conditions: [{ type: "Ready", status, lastTransitionTime }],
  });
  const [early, late] = ["2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z"];
  // For each rule: what goes first, and what stays.
  const rules = [
    [{ spec: {} }, { spec: { nodeName: "n" } }],
    [{ status: { phase: "Pending" } }, { status: { phase: "Unknown" } }],
    [{ status: { phase: "Unknown" } }, { status: { phase: "Running" } }],
    [{ status: ready("False", early) }, { status: ready("True", late) }],
    [
      { metadata: { annotations: { "controller.kubernetes.io/pod-deletion-cost": "-1" } } },
      { metadata: { annotations: {} } },
    ],
    [{ status: ready("True") }, { status: ready("True", late) }],
    [{ status: ready("True", late) }, { status: ready("True", early) }],
    [
      { status: { containerStatuses: [{ restartCount: 0 }, { restartCount: 3 }] } },
      { status: { containerStatuses: [{ restartCount: 2 }] } },
    ],
    [{ metadata: { creationTimestamp: late } }, { metadata: { creationTimestamp: early } }],
  ];
  const podOf = (parts) =>
    Object.fromEntries(
      ["metadata", "spec", "status"].map((key) => [key, Object.assign({}, ...parts.map((part) => part[key]))]),
    );
  for (const [index, [goes, stays]] of rules.entries()) {
    const [earlier, later] = [rules.slice(0, index).map(([, dear]) => dear), rules.slice(index + 1)];
    const victim = podOf([...earlier, ...later.map(([, dear]) => dear), goes]);
    const survivor = podOf([...earlier, ...later.map(([cheap]) => cheap), stays]);
    expect(sortedBy([survivor, victim], deletionRank)[0], `rule ${index}`).toBe(victim);
  }
});

describe("the end of an in-place update", () => {
  const running = {
    name: "c",
    image: "a",
    imageID: "digest",
    containerID: "1",
    restartCount: 0,
    state: { running: {} },
  };
  function updated(status: object, ...images: string[]) {
    const pod = {
      metadata: {},
      spec: {
        containers: [
          { name: "side", image: "s" },
          { name: "c", image: "a" },
        ],
      },
      status: { containerStatuses: [{ name: "side", imageID: "" }, status] },
    };
    for (const image of images) changeImages(pod, [{ name: "c", image }]);
    return (change: object) =>
      imageAwaited({
        ...pod,
        status: {
          containerStatuses: [
            { name: "side", imageID: "" },
            { ...status, ...change },
          ],
        },
      });
  }

  test.for([{ imageID: "other" }, { containerID: "2" }, { restartCount: 1 }])("is shown by %o", (change) => {
    expect(updated(running, "b")({})).toBe("the container c to start with b");
    expect(updated(running, "b")(change)).toBeUndefined();
  });

  test("is not a failed pull, and needs no restart if the image was changed back or never ran", () => {
    const pulling = { imageID: "", containerID: undefined, state: { waiting: { reason: "ErrImagePull" } } };
    expect(updated(running, "b")(pulling)).toContain("ErrImagePull");
    expect(updated(running, "b", "a")(pulling)).toBeDefined();
    expect(updated(running, "b", "a")({})).toBeUndefined();
    expect(updated({ ...running, ...pulling }, "b")({})).toBeUndefined();
  });

  test("is found in a record that Kuperator wrote", () => {
    const record = JSON.stringify({ containerStates: { c: { latestImage: "b", lastImageID: "digest" } } });
    const metadata = { annotations: { "collaset.kusionstack.io/last-pod-status": record } };
    const awaited = (change) =>
      imageAwaited({
        metadata,
        spec: { containers: [{ name: "c", image: "b" }] },
        status: { containerStatuses: [{ ...running, ...change }] },
      });
    expect([{}, { imageID: "other" }, { image: "b" }].map((change) => awaited(change) === undefined)).toEqual([
      false,
      true,
      true,
    ]);
  });
});

test.for([
  [{ image: "b:latest" }, {}, undefined],
  [{ resources: { limits: { cpu: 2, memory: "1Gi" } } }, {}, undefined],
  [{ terminationMessagePolicy: "File" }, { restartPolicy: "Always", securityContext: {} }, undefined],
  [{ resources: { limits: { cpu: "1" } } }, {}, "spec.containers[0].resources.limits.memory"],
  [{ imagePullPolicy: "Always" }, {}, "spec.containers[0].imagePullPolicy"],
  [{ name: "other" }, {}, "spec.containers[0].name"],
  [{}, { initContainers: [{ name: "i", image: "2" }] }, "spec.initContainers[0].image"],
  [
    {},
    { initContainers: [{ name: "i", image: "1", restartPolicy: "Always" }] },
    "spec.initContainers[0].restartPolicy",
  ],
  [{}, { nodeSelector: { type: "" } }, "spec.nodeSelector"],
  [{}, { ofTomorrow: true }, "spec.ofTomorrow"],
])("in place or not: %j %j", ([container, spec, path]) => {
  const before = { name: "c", image: "a:1", resources: { limits: { cpu: "1", memory: "1Gi" } } };
  const from = { metadata: {}, spec: { initContainers: [{ name: "i", image: "1" }], containers: [before] } };
  const to = { metadata: {}, spec: { ...from.spec, containers: [{ ...before, ...container }], ...spec } };
  expect(standardInPlace.obstacle({ from, to })).toBe(path && `${path as string} cannot change in a running pod`);
});

test.for([
  [{}, 2, 0],
  [{ maxUnavailable: "1%" }, 1, 0],
  [{ maxSurge: "1%" }, 0, 1],
  [{ maxUnavailable: "25%", maxSurge: "25%" }, 2, 3],
])("the budget of %j for ten replicas", ([rollingUpdate, maxUnavailable, maxSurge]) => {
  expect(settingsOf({ metadata: {}, spec: { replicas: 10, updateStrategy: { rollingUpdate } } })).toMatchObject({
    maxUnavailable,
    maxSurge,
  });
});

test("by default a set has one replica, and a rollout takes at most a quarter out of service, or one pod", () => {
  expect(settingsOf({ metadata: {}, spec: {} }).replicas).toBe(1);
  const budgets = [1, 3, 7, 8, 1000].map((replicas) => settingsOf({ metadata: {}, spec: { replicas } }).maxUnavailable);
  expect(budgets).toEqual([1, 1, 1, 2, 250]);
});

test("an option of a Slurm job needs a new pod, and another annotation does not", () => {
  const obstacle = (annotations: object) =>
    standardInPlace.obstacle({
      from: { metadata: { annotations: { "slurm.farlet.io/time": "1" } }, spec: { containers: [] } },
      to: { metadata: { annotations: { "slurm.farlet.io/time": "1", ...annotations } }, spec: { containers: [] } },
    });
  for (const key of ["slurm.farlet.io/time", "slurm.hpk.io/flags", "slurm-job.vk.io/flags"])
    expect(obstacle({ [key]: "2" })).toContain(key);
  expect(obstacle({ note: "2" })).toBeUndefined();
});

test("Go's encoding keeps every value, and any JSON has a canonical form that a round trip keeps", () => {
  expect(goJson({ b: "<&>", 9: undefined, 10: [1], 2: null })).toBe('{"10":[1],"2":null,"b":"\\u003c\\u0026\\u003e"}');
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const again = JSON.parse(goJson(value));
      expect(again).toEqual(JSON.parse(JSON.stringify(value)));
      expect(canonicalText(again)).toBe(goJson(canonical(value)));
    }),
  );
});

test("a label selector matches and prints as Kubernetes's does", () => {
  const matchExpressions = [
    { key: "b", operator: "NotIn", values: ["1", "2"] },
    { key: "constructor", operator: "DoesNotExist" },
  ];
  const selector = { matchLabels: { a: "" }, matchExpressions };
  expect(formatSelector(selector)).toBe("a=,b notin (1,2),!constructor");
  expect([{ a: "" }, { a: "", b: "3" }, {}, { a: "", b: "2" }].map((labels) => selects(selector, labels))).toEqual([
    true,
    true,
    false,
    false,
  ]);
  expect([selects({}, {}), selects(undefined, {})]).toEqual([true, false]);
});

test("a budget that Kubernetes has failed to work out is touched every 10 s, while a pod waits for it", () => {
  const conditions = [{ reason: "SyncFailed", message: "no scale", lastTransitionTime: "1970-01-01T00:00:00Z" }];
  const budget = { metadata: { name: "b" }, spec: { selector: {} }, status: { disruptionsAllowed: 0, conditions } };
  const disruptions = new Disruptions([budget]);
  const retry = (now) => [
    disruptions.retryFailed(now),
    disruptions.writes()[0]?.object.status.conditions[0].lastTransitionTime,
  ];
  expect(retry(20_000)).toEqual([Infinity, undefined]);
  const pod = { metadata: { name: "p" }, spec: {}, status: { conditions: [{ type: "Ready", status: "True" }] } };
  expect(disruptions.blockerOf(pod)?.message).toContain("no scale");
  expect(retry(5000)).toEqual([10_000, undefined]);
  expect(retry(20_000)).toEqual([30_000, "1970-01-01T00:00:20Z"]);
});
