// Random edits, pod losses, stale caches and crashes. RUNS sets how many histories are played.

import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { collaSets } from "../../../src/controllers/collaset/api/collaset-kind.ts";
import { idOf, isServing, labelOf, Model, ownerOf, setNames } from "./model.ts";
import { allKinds, claimsOf, runPod } from "./world.ts";

const { constantFrom: oneOf, nat, record, constant } = fc;

const strategy = record({
  podUpgradePolicy: oneOf("InPlaceIfPossible", "Recreate", "Replace", "InPlaceOnly"),
  claimUpgradePolicy: oneOf("Keep", "Recreate"),
  operationDelaySeconds: oneOf(0, 0, 2),
  rollingUpdate: fc
    .tuple(
      oneOf(
        {},
        { maxUnavailable: 1 },
        { maxSurge: 1 },
        { byLabel: {} },
        { maxUnavailable: "50%" },
        { maxUnavailable: 0, maxSurge: 1 },
        { maxUnavailable: 1, maxSurge: 2 },
      ),
      oneOf(0, 0, 1, "50%"),
    )
    .map(([budget, partition]) => ({ ...budget, byPartition: { partition } })),
});
const container = record({
  name: constant("c"),
  image: oneOf("1", "2", "3", "broken", "refused"),
  env: oneOf([], [], [], [{ name: "A", value: "1" }]),
  resources: oneOf("1", "1", "2").map((cpu) => ({ limits: { cpu } })),
});
const claimTemplate = (name: string, storageClassName = "fixed", storage = "1Gi") => ({
  metadata: { name },
  spec: { storageClassName, resources: { requests: { storage } } },
});
const claimTemplates = fc
  .tuple(
    oneOf(["data"], ["data"], ["data"], ["other"], ["data", "other"], []),
    oneOf("fixed", "fixed", "growing", "typo"),
    oneOf("1Gi", "2Gi"),
  )
  .map(([names, storageClass, storage]) => names.map((name) => claimTemplate(name, storageClass, storage)));
const policy = oneOf(undefined, "Retain", "Delete");
const retention = record({ whenScaled: policy, whenDeleted: policy });
const set = oneOf(...setNames);
const label = oneOf("to-delete", "to-replace", "to-replace", "to-exclude", "update-included");

const naming = oneOf("Random", "Random", "PersistentSequence");

const step = fc.oneof(
  { weight: 16, arbitrary: record({ sync: oneOf("", ...setNames, ...setNames) }) },
  {
    weight: 8,
    arbitrary: record({ deliver: oneOf(...allKinds.slice(0, 8), "pods", "pods", "sets"), count: oneOf(1, 3, 100) }),
  },
  { weight: 6, arbitrary: record({ run: nat() }) },
  { weight: 6, arbitrary: record({ rounds: nat(3) }) },
  { weight: 2, arbitrary: record({ wait: oneOf(300, 6000) }) },
  { weight: 3, arbitrary: record({ crash: nat(4) }) },
  { weight: 3, arbitrary: record({ set, container }) },
  { weight: 2, arbitrary: record({ set, replicas: oneOf(undefined, 0, 1, 2, 3, 4, 5, 8) }) },
  { weight: 3, arbitrary: record({ set, claimTemplates }) },
  { weight: 1, arbitrary: record({ set, retention }) },
  {
    weight: 1,
    arbitrary: record({
      set,
      minReadySeconds: nat(1),
      historyLimit: nat(2),
      delay: nat(1),
      deadline: oneOf(undefined, 1, 60),
      naming,
    }),
  },
  { weight: 1, arbitrary: record({ set, tier: oneOf(undefined, "x", "y"), isSelected: fc.boolean() }) },
  { weight: 1, arbitrary: record({ minAvailable: nat(7) }) },
  { weight: 1, arbitrary: record({ set, strategy }) },
  { weight: 1, arbitrary: record({ set, paused: fc.boolean() }) },
  { weight: 2, arbitrary: record({ pod: nat(), lose: oneOf("delete", "vanish", "fail") }) },
  { weight: 2, arbitrary: record({ pod: nat(), label, isOn: fc.boolean() }) },
  { weight: 1, arbitrary: record({ pod: nat(), isHeld: fc.boolean() }) },
  { weight: 1, arbitrary: record({ pod: nat(), list: oneOf("podToDelete", "podToInclude", "podToExclude") }) },
  { weight: 1, arbitrary: record({ sidecar: oneOf("s1", "s2", "broken", undefined), partition: nat(2) }) },
  { weight: 1, arbitrary: record({ set, remake: oneOf(true, false, false, false) }) },
);

const start = record({
  strategy,
  replicas: nat(4),
  retention,
  naming,
  hasBudget: fc.boolean(),
});

function manifest(
  name: string,
  {
    strategy: updateStrategy,
    replicas,
    retention: persistentVolumeClaimRetentionPolicy,
    naming: podNamingSuffixPolicy,
  },
) {
  const spec = {
    replicas,
    historyLimit: 1,
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: { nodeName: name, containers: [{ name: "c", image: "1", resources: { limits: { cpu: "1" } } }] },
    },
    volumeClaimTemplates: [claimTemplate("data")],
    updateStrategy,
    scaleStrategy: { context: "pool", persistentVolumeClaimRetentionPolicy },
    namingStrategy: { podNamingSuffixPolicy },
  };
  return { metadata: { name }, spec };
}

const isSequence = (one) => one?.spec.namingStrategy.podNamingSuffixPolicy === "PersistentSequence";

function disturbPod({ world }: Model, act) {
  const pods = world.all("pods");
  const pod = pods[act.pod % pods.length];
  if (!pod) return;
  const { name } = pod.metadata;
  const edit = (change) => world.change("pods", name, change);
  if (act.lose === "delete") world.delete("pods", name);
  else if (act.lose === "vanish") world.remove("pods", name);
  else if (act.lose) edit((one) => (one.status = { conditions: [], phase: "Failed" }));
  else if (act.list && act.list !== "podToDelete" && isSequence(world.objects.sets.get(pod.metadata.labels.app)))
    return;
  else if (act.label)
    edit(({ metadata }) => (metadata.labels[`collaset.kusionstack.io/${act.label}`] = act.isOn ? "true" : undefined));
  else if (act.list)
    world.change("sets", pod.metadata.labels.app, ({ spec }) =>
      Object.assign(spec.scaleStrategy, { podToDelete: [], podToInclude: [], podToExclude: [], [act.list]: [name] }),
    );
  else edit(({ metadata }) => (metadata.finalizers = act.isHeld ? ["prot.podopslifecycle.kusionstack.io/lb"] : []));
}

function decorate({ world }: Model, { sidecar, partition }) {
  const spec = {
    selector: {},
    updateStrategy: { rollingUpdate: { partition } },
    template: { containers: [{ name: "s", image: sidecar }] },
  };
  if (!sidecar) world.delete("decorations", "side");
  else if (!world.change("decorations", "side", (one) => (one.spec = spec)))
    world.create("decorations", { metadata: { name: "side" }, spec });
}

/** The API server lets a selector change only once the set has no claim templates. */
function relabel({ world }: Model, { set: name, tier, isSelected }) {
  const labels = { app: name, ...(tier && { tier }) };
  const selector = { matchLabels: isSelected ? labels : { app: name } };
  world.change(
    "sets",
    name,
    ({ spec }) => isDeepStrictEqual(spec.selector, selector) || delete spec.volumeClaimTemplates,
  );
  world.change("sets", name, ({ spec }) => ([spec.selector, spec.template.metadata.labels] = [selector, labels]));
}

async function play(model: Model, act, settings) {
  const { world } = model;
  const edit = (change) => world.change("sets", act.set, ({ spec }) => change(spec));
  const pods = world.all("pods");
  if ("sync" in act) await model.sync(act.sync);
  else if (act.deliver) model.process.watches.deliver(act.deliver, act.count);
  else if ("run" in act)
    pods.filter((_, index) => (act.run >> index) & 1).forEach(({ metadata }) => runPod(world, metadata.name));
  else if ("rounds" in act) {
    for (let round = 0; round <= act.rounds; round++) {
      for (const kind of allKinds) model.process.watches.deliver(kind);
      for (const name of ["", ...setNames]) await model.sync(name);
      for (const { metadata } of world.all("pods")) runPod(world, metadata.name);
      world.now += 300;
    }
  } else if (act.wait) world.now += act.wait;
  else if ("crash" in act) model.fuse = act.crash;
  else if ("pod" in act) disturbPod(model, act);
  else if ("sidecar" in act) decorate(model, act);
  else if ("tier" in act) relabel(model, act);
  else if (act.container) edit((spec) => (spec.template.spec.containers = [act.container]));
  else if ("replicas" in act) edit((spec) => (spec.replicas = act.replicas));
  else if (act.claimTemplates) edit((spec) => (spec.volumeClaimTemplates = act.claimTemplates));
  else if (act.retention) edit((spec) => (spec.scaleStrategy.persistentVolumeClaimRetentionPolicy = act.retention));
  else if ("minAvailable" in act) world.change("budgets", "all", ({ spec }) => (spec.minAvailable = act.minAvailable));
  else if (act.naming) {
    edit((spec) => {
      Object.assign(spec, {
        minReadySeconds: act.minReadySeconds,
        historyLimit: act.historyLimit,
        progressDeadlineSeconds: act.deadline,
      });
      Object.assign(spec.scaleStrategy, { operationDelaySeconds: act.delay, podToInclude: [], podToExclude: [] });
      spec.namingStrategy.podNamingSuffixPolicy = act.naming;
    });
  } else if (act.strategy) edit((spec) => (spec.updateStrategy = act.strategy));
  else if ("paused" in act) edit((spec) => (spec.paused = act.paused));
  else if (!world.objects.sets.has(act.set)) world.create("sets", manifest(act.set, settings));
  else if (act.remake) world.delete("sets", act.set);
}

/** Takes away what would rightly keep a set from its end. */
async function heal(model: Model, settings) {
  const { world } = model;
  for (const { metadata } of world.all("pods"))
    world.change("pods", metadata.name, (pod) => (pod.metadata.finalizers = []));
  world.change("decorations", "side", ({ spec }) => {
    delete spec.updateStrategy;
    if (spec.template.containers[0].image === "broken") spec.template.containers[0].image = "mended";
  });
  world.change("budgets", "all", ({ spec }) => (spec.minAvailable = 0));
  for (const name of setNames) {
    world.change("sets", name, ({ spec }) => {
      spec.paused = false;
      spec.template.spec.containers[0].image = "last";
      delete spec.updateStrategy.rollingUpdate.byPartition;
      delete spec.updateStrategy.rollingUpdate.byLabel;
      spec.volumeClaimTemplates = [claimTemplate("data")];
      spec.updateStrategy.claimUpgradePolicy = "Recreate";
      if (spec.updateStrategy.podUpgradePolicy === "InPlaceOnly")
        spec.updateStrategy.podUpgradePolicy = "InPlaceIfPossible";
    });
  }
  await model.settle();
  // A pod that a selector has released keeps its name in the sequence.
  for (const pod of world.all("pods"))
    if (!ownerOf(pod) && /-\d{1,2}$/.test(pod.metadata.name)) world.delete("pods", pod.metadata.name);
  const allowing = {
    ...settings,
    naming: "Random",
    strategy: { ...settings.strategy, claimUpgradePolicy: "Recreate" },
  };
  for (const name of setNames) if (!world.objects.sets.has(name)) world.create("sets", manifest(name, allowing));
  await model.settle();
}

function expectConverged({ world }: Model) {
  const entries = world.all("contexts").flatMap(({ spec }) => spec.contexts);
  const sidecars = world.all("decorations").flatMap(({ spec }) => spec.template.containers);
  for (const { metadata, spec, status } of world.all("sets")) {
    const pods = world
      .all("pods")
      .filter((pod) => ownerOf(pod) === metadata.name)
      .sort((a, b) => idOf(a) - idOf(b));
    expect(status.conditions.find(({ type }) => type === "Progressing").reason, JSON.stringify(status)).toBe(
      "Complete",
    );
    expect(status).toMatchObject({
      replicas: spec.replicas ?? 1,
      updatedAvailableReplicas: spec.replicas ?? 1,
      operatingReplicas: 0,
    });
    expect(pods.map(idOf)).toEqual(entries.filter(({ data }) => data.Owner === metadata.name).map(({ id }) => id));
    for (const pod of pods) {
      expect(isServing(pod)).toBe(true);
      const essence = ({ image, env = [], resources }) => [image, env, resources?.limits];
      expect(pod.spec.containers.map(essence)).toEqual([...sidecars, ...spec.template.spec.containers].map(essence));
      expect(Object.keys(pod.metadata.labels).filter((key) => /\.podopslifecycle|replace|delete/.test(key))).toEqual(
        [],
      );
      const claim = world.objects.claims.get(claimsOf(pod)[0]);
      expect([ownerOf(claim), idOf(claim), labelOf(claim, "/orphaned")]).toEqual([metadata.name, idOf(pod), undefined]);
    }
  }
  const mounted = world.all("pods").flatMap(claimsOf);
  expect(new Set(mounted).size).toBe(mounted.length);
}

async function settled(settings) {
  const model = new Model();
  model.world.create("namespaces", { metadata: { name: "test" } });
  model.world.create("storageClasses", { metadata: { name: "growing" }, allowVolumeExpansion: true });
  const spec = { selector: {}, minAvailable: Math.max(0, 2 * settings.replicas - 1) };
  if (settings.hasBudget) model.world.create("budgets", { metadata: { name: "all" }, spec });
  for (const name of setNames) model.world.create("sets", manifest(name, settings));
  await model.settle();
  return model;
}

/** The paths of the spec's fields. A selector and a pod's spec each count as one. */
function fieldsOf({ properties }, path: string[] = []): string[][] {
  if (!properties || ["selector", "template.metadata", "template.spec"].includes(path.join("."))) return [path];
  return Object.entries<never>(properties).flatMap(([name, schema]) => fieldsOf(schema, [...path, name]));
}

const plain = { strategy: { rollingUpdate: {} }, replicas: 1, retention: {}, naming: "Random", hasBudget: true };
const surging = { ...plain, strategy: { rollingUpdate: { maxSurge: 1 } } };
const withImage = (image: string) => ({ set: "a", container: { name: "c", image } });
const labelled = (pod: number, name: string) => ({ pod, label: name, isOn: true });
const rest = [{ rounds: 3 }, { rounds: 3 }, { rounds: 3 }];
/** Histories that easily end in a stall or a loop, and that chance seldom finds. The third pod is the first new one. */
const examples = [
  // An extra pod is both to be replaced and to be excluded.
  [surging, [{ minAvailable: 7 }, withImage("2"), ...rest, labelled(2, "to-replace"), labelled(2, "to-exclude")]],
  // The new pod of a replace comes back broken, after the first was marked for deletion.
  [
    surging,
    [
      { minAvailable: 7 },
      labelled(0, "to-replace"),
      ...rest,
      withImage("broken"),
      ...rest,
      { pod: 2, lose: "vanish" },
      ...rest,
    ],
  ],
  // A pod is made and then released with its claim, before any plan has seen it.
  [
    { ...plain, naming: "PersistentSequence" },
    [
      { set: "a", replicas: 2 },
      { deliver: "sets" },
      { sync: "a" },
      { sync: "a" },
      { set: "a", tier: "x", isSelected: true },
    ],
  ],
  // IDs that can get no pod vie for the one turn at a new decoration.
  [
    { ...plain, replicas: 3, naming: "PersistentSequence" },
    [
      { set: "a", tier: "x", isSelected: true },
      { sidecar: "s1", partition: 0 },
    ],
  ],
] as never[];

test(
  "no ID or claim is used twice, budgets hold, no claim is deleted or emptied unasked, and the sets converge and then write nothing",
  { timeout: 3_600_000 },
  async () => {
    let unedited = fieldsOf(collaSets.definition.spec.versions[0].schema.openAPIV3Schema.properties.spec);
    await fc.assert(
      fc.asyncProperty(
        start,
        fc.array(step, { minLength: 1, maxLength: 150, size: "max" }),
        async (settings, steps) => {
          const model = await settled(settings);
          const valueAt = (path: string[]) =>
            JSON.stringify(
              setNames.map((name) => path.reduce((part, key) => part?.[key], model.world.objects.sets.get(name)?.spec)),
            );
          for (const act of steps) {
            const [before, count] = [unedited.map(valueAt), model.world.objects.sets.size];
            await play(model, act, settings);
            if (model.world.objects.sets.size === count)
              unedited = unedited.filter((path, index) => valueAt(path) === before[index]);
          }
          await heal(model, settings);
          expectConverged(model);
          model.writes = [];
          model.restart();
          await model.settle();
          expect(model.writes).toEqual([]);
        },
      ),
      { numRuns: Number(process.env.RUNS ?? 60), examples },
    );
    expect(unedited, "only what cannot change is never edited").toEqual([["scaleStrategy", "context"]]);
  },
);

test.for([undefined, "s1"])(
  "a decoration that cannot start costs no more than the budget when pods are lost, after %s",
  async (first) => {
    const model = await settled({ ...plain, replicas: 4, hasBudget: false });
    const serving = () => model.world.all("pods").filter((pod) => ownerOf(pod) === "a" && isServing(pod));
    for (const sidecar of [first, "broken"]) {
      decorate(model, { sidecar, partition: 0 });
      await model.settle();
    }
    for (const { metadata } of serving()) model.world.remove("pods", metadata.name);
    await model.settle();
    expect(serving().map(({ spec }) => spec.containers.length)).toEqual(Array(3).fill(first ? 2 : 1));
    await heal(model, plain);
    expectConverged(model);
  },
);
