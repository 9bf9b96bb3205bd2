// Policies, budgets and placement, as they are written for the remote cluster.

import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { selects } from "../../../src/kube/api/label-selector.ts";
import { budgetCopy } from "../../../src/providers/cluster/copies/budget-copy.ts";
import { policyCopy } from "../../../src/providers/cluster/copies/policy-copy.ts";
import { capacityWith, tenancyOf } from "../../../src/providers/cluster/node/offer.ts";
import { placement } from "../../../src/providers/cluster/pod/placement.ts";
import { isOurs, marked } from "../../../src/providers/cluster/remote/ownership.ts";

const one = fc.constantFrom;
const origin = "0a1b2c3d";
const ours = { "cluster.farlet.io/origin": origin };
const hostname = "kubernetes.io/hostname";
const remoteNameOf = (name) => (name === "unserved" ? undefined : `${name}-far`);

test("a mark proves only the object that it was made for", () => {
  const identity = fc.tuple(one("0a", "0b"), one("Secret", "Pod"), one("a", "b"), one("a", "b"));
  fc.assert(
    fc.property(identity, identity, ([first, kind, namespace, name], other) => {
      const metadata = { ...marked(first, kind, { namespace, name }), namespace: other[2], name: other[3] };
      expect(isOurs(other[0], { kind: other[1], metadata })).toBe(
        [first, kind, namespace, name].join() === other.join(),
      );
    }),
  );
});

describe("a NetworkPolicy's copy", () => {
  const labelsOf = (name) => ({ "kubernetes.io/metadata.name": name, team: name === "shop" ? "a" : "b" });
  const names = ["shop", "other", "unserved"];
  const view = (pods, all = names) => ({
    origin,
    node: "west",
    remoteNameOf,
    aliases: {},
    namespaces: async () => all.map((name) => ({ metadata: { name, labels: labelsOf(name) } })),
    podsIn: async (namespace) => pods.filter(({ metadata }) => metadata.namespace === namespace),
    toRemote: (address) => address.replace("10.1.", "10.70."),
  });
  const selector = (key) =>
    one(
      {},
      { matchLabels: { [key]: "a" } },
      { matchLabels: { [key]: "none" } },
      { matchExpressions: [{ key, operator: "NotIn", values: ["a"] }] },
    );
  const peer = fc.oneof(
    fc.record({ podSelector: selector("app") }),
    fc.record(
      { namespaceSelector: selector("team"), podSelector: selector("app") },
      { requiredKeys: ["namespaceSelector"] },
    ),
  );
  const rules = fc.array(fc.record({ from: fc.array(peer, { maxLength: 2 }) }), { maxLength: 2 });
  const admits = (ingress, own, { namespace, labels, ip }) =>
    ingress.some(
      ({ from }) =>
        from.length === 0 ||
        from.some(({ ipBlock, namespaceSelector, podSelector = {} }) => {
          if (ipBlock) return ipBlock.cidr === `${ip}/32`;
          const isInScope = namespaceSelector
            ? namespace && selects(namespaceSelector, labelsOf(namespace))
            : namespace === own;
          return isInScope && selects(podSelector, labels);
        }),
    );

  test("admits the pods that it admits at home, wherever they run, and no stranger", async () => {
    await fc.assert(
      fc.asyncProperty(rules, one(...names), one("a", "b"), async (ingress, namespace, app) => {
        const pod = {
          metadata: { namespace, labels: { app } },
          spec: { nodeName: "home" },
          status: { podIPs: [{ ip: "10.1.0.5" }] },
        };
        const { spec } = await policyCopy(
          { metadata: { namespace: "shop" }, spec: { podSelector: {}, ingress } },
          view([pod]),
        );
        const expected = admits(ingress, "shop", pod.metadata);
        const far = remoteNameOf(namespace);
        expect(admits(spec.ingress, "shop-far", { ip: "10.70.0.5" })).toBe(expected);
        if (far) expect(admits(spec.ingress, "shop-far", { namespace: far, labels: { app, ...ours } })).toBe(expected);
        for (const stranger of [
          { namespace: far, labels: { app } },
          { namespace: "theirs", labels: { app, ...ours } },
        ])
          expect(admits(spec.ingress, "shop-far", stranger)).toBe(ingress.some(({ from }) => from.length === 0));
        expect([selects(spec.podSelector, ours), selects(spec.podSelector, {})]).toEqual([true, false]);
      }),
      { numRuns: 500 },
    );
  });

  test("has its address blocks moved as the tunnel moves addresses", async () => {
    const [homePods, remotePods] = ["10.70.0.0/16", "10.71.0.0/16"].map((seenAs) => [{ cidr: "10.88.0.0/16", seenAs }]);
    const blocksFor = async (ipBlock, aliases = { homePods, remotePods }) => {
      const { spec } = await policyCopy({ spec: { ingress: [{ from: [{ ipBlock }] }] } }, { ...view([]), aliases });
      return spec.ingress[0].from.map(({ ipBlock: { cidr, except } }) => [cidr, ...except].join(" - "));
    };
    expect(await blocksFor({ cidr: "10.88.0.0/16", except: ["10.88.3.0/24"] })).toEqual([
      "10.70.0.0/16 - 10.70.3.0/24",
    ]);
    expect(await blocksFor({ cidr: "10.71.5.0/24" })).toEqual(["10.71.5.0/24", "10.88.5.0/24"]);
    const outside = { cidr: "0.0.0.0/0", except: ["10.88.0.0/16"] };
    expect(await blocksFor(outside)).toEqual(["0.0.0.0/0 - 10.88.0.0/16 - 10.70.0.0/16"]);
    expect(await blocksFor(outside, {})).toEqual(["0.0.0.0/0 - 10.88.0.0/16"]);
  });

  test("lets pods ask the remote's DNS where they may ask the one at home", async () => {
    const dns = { matchLabels: { "k8s-app": "kube-dns" } };
    const egressTo = async (podSelector) => {
      const egress = [{ to: [{ namespaceSelector: {}, podSelector }], ports: [{ port: 53 }] }];
      return (await policyCopy({ spec: { podSelector: {}, egress } }, view([], ["kube-system"]))).spec.egress[0].to;
    };
    const namespaceSelector = {
      matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "In", values: ["kube-system"] }],
    };
    expect(await egressTo(dns)).toContainEqual({ namespaceSelector, podSelector: dns });
    expect(await egressTo({ matchLabels: { app: "other" } })).toHaveLength(1);
  });
});

describe("a budget's copy", () => {
  const selector = { matchLabels: { app: "a" } };
  const podOn = (nodeName, status, app = "a") => ({
    metadata: { name: "p", labels: { app } },
    spec: { nodeName },
    status: { conditions: [{ type: "Ready", status }] },
  });
  const minAvailable = (budget, pods) => budgetCopy(budget, pods, { node: "west", origin }).spec.minAvailable;

  test("allows as many evictions as the budget at home, of the pods that are there", () => {
    const pods = fc.array(fc.tuple(one("west", "home"), one("True", "False"), one("a", "b")), { maxLength: 8 });
    fc.assert(
      fc.property(pods, fc.nat(8), (all, desiredHealthy) => {
        const healthy = all.filter(([, status, app]) => status === "True" && app === "a");
        const there = healthy.filter(([node]) => node === "west").length;
        const budget = {
          metadata: { generation: 1 },
          spec: { selector, maxUnavailable: "25%" },
          status: { observedGeneration: 1, expectedPods: 8, desiredHealthy },
        };
        expect(
          there -
            minAvailable(
              budget,
              all.map((pod) => podOn(...pod)),
            ),
        ).toBe(Math.min(there, healthy.length - desiredHealthy));
      }),
    );
  });

  test("lets an unready pod go where the pods at home meet it", () => {
    const policyWith = (pods) =>
      budgetCopy({ spec: { selector, minAvailable: 1 } }, pods, { node: "west", origin }).spec
        .unhealthyPodEvictionPolicy;
    expect([policyWith([podOn("home", "True")]), policyWith([podOn("home", "False")])]).toEqual([
      "AlwaysAllow",
      undefined,
    ]);
  });

  test("allows none while the budget at home is not worked out", () => {
    const budget = {
      metadata: { generation: 2 },
      spec: { selector, maxUnavailable: 1 },
      status: { observedGeneration: 1, expectedPods: 2, desiredHealthy: 0 },
    };
    expect(minAvailable(budget, [podOn("west", "True"), podOn("west", "True")])).toBe(2);
  });
});

describe("a pod's placement", () => {
  const nodes = [
    { metadata: { labels: { disk: "ssd", zone: "a" } }, spec: { taints: [{ key: "gpu", effect: "NoSchedule" }] } },
  ];
  const place = (spec, known = nodes) =>
    placement(
      { metadata: { labels: { hash: "1" } }, spec },
      { origin, node: "west", nodes: known, remoteNameOf, options: { remoteNodeSelector: {}, remoteTolerations: [] } },
    );
  const required = (terms) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });
  const term = (topologyKey, more = {}) => ({ topologyKey, labelSelector: { matchLabels: { app: "a" } }, ...more });
  const nodeTerm = (key, operator, values) => ({
    nodeAffinity: required({ nodeSelectorTerms: [{ matchExpressions: [{ key, operator, values }] }] }),
  });
  const among = { matchLabels: { app: "a", ...ours } };

  test.for([
    [
      { nodeSelector: { [hostname]: "west", site: "west", disk: "ssd", "kubernetes.io/arch": "arm64" } },
      { nodeSelector: { disk: "ssd", "kubernetes.io/arch": "arm64" } },
    ],
    [
      { affinity: { podAntiAffinity: required([term("zone", { namespaces: ["shop", "unserved"] })]) } },
      { affinity: { podAntiAffinity: required([{ labelSelector: among, namespaces: ["shop-far"] }]) } },
    ],
    [
      { affinity: { podAffinity: required([term(hostname)]) } },
      { affinity: { podAffinity: required([{ labelSelector: among }]) } },
    ],
    [
      { topologySpreadConstraints: [term("zone", { whenUnsatisfiable: "DoNotSchedule", matchLabelKeys: ["hash"] })] },
      {
        topologySpreadConstraints: [
          { labelSelector: { matchLabels: { ...among.matchLabels, hash: "1" } }, nodeTaintsPolicy: "Honor" },
        ],
      },
    ],
  ])("%j is carried over", ([spec, expected]) => {
    expect(place(spec)).toMatchObject({ spec: expected, leftBehind: [] });
    expect(place(spec).spec.nodeSelector).toEqual(expected.nodeSelector ?? {});
  });

  test.for([
    ["spot", "DoesNotExist", undefined, true],
    ["disk", "In", ["ssd"], true],
    [hostname, "In", ["west"], false],
  ])("a required node with %s %s %j draws no event", ([key, operator, values, isCarried]) => {
    const { spec, leftBehind } = place({ affinity: nodeTerm(key, operator, values) });
    expect([JSON.stringify(spec).includes(key), leftBehind]).toEqual([isCarried, []]);
  });

  test("a term that cannot be met does not loosen one that can", () => {
    const rules = [
      ["disk", "ssd"],
      ["disk", "nvme"],
      [hostname, "other"],
    ];
    const nodeSelectorTerms = rules.map(([key, value]) => ({
      matchExpressions: [{ key, operator: "In", values: [value] }],
    }));
    const { nodeAffinity } = place({ affinity: { nodeAffinity: required({ nodeSelectorTerms }) } }).spec.affinity;
    expect(nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([
      { matchExpressions: expect.arrayContaining(nodeSelectorTerms[0].matchExpressions) },
    ]);
  });

  test("a selector is said to be left behind where no remote node is known", () => {
    expect(place({ nodeSelector: { disk: "ssd" } }, []).leftBehind).toEqual([
      expect.stringContaining("nodeSelector for disk"),
    ]);
  });

  test.for([
    ["nodeAffinity for rack", { affinity: nodeTerm("rack", "In", ["7"]) }],
    ["podAffinity by zone", { affinity: { podAffinity: required([term("zone")]) } }],
    [
      "podAntiAffinity",
      {
        affinity: { podAntiAffinity: required([term("zone", { namespaceSelector: { matchLabels: { rack: "7" } } })]) },
      },
    ],
    [
      "topologySpreadConstraints by rack",
      { topologySpreadConstraints: [term("rack", { whenUnsatisfiable: "DoNotSchedule" })] },
    ],
    ["tolerations for gpu", { tolerations: [{ key: "gpu", operator: "Exists" }] }],
    ["priorityClassName", { priorityClassName: "rack" }],
  ])("%s is left behind, and said to be", ([field, own]) => {
    const { spec, leftBehind } = place(own);
    expect(leftBehind).toEqual([expect.stringContaining(`${field as string} is left behind`)]);
    expect(JSON.stringify(spec)).not.toMatch(/rack|zone|gpu/);
  });
});

test.for([
  ["larger than every node", "6", 100, 1, "72"],
  ["larger than every node, under a share", "6", 50, 1, "72"],
  ["that may yet run", "3", 100, 1, "24"],
  ["that may yet run, under a share", "3", 50, 1, "12"],
  ["where no node is known", "6", 100, 0, "12"],
] as const)("ten unplaced pods %s, beside an offer of 12 CPUs", ([, cpu, share, count, expected]) => {
  const node = { status: { allocatable: { cpu: "4", pods: "10" }, conditions: [{ type: "Ready", status: "True" }] } };
  const pods = Array(10).fill(tenancyOf({ containers: [{ resources: { requests: { cpu } } }] }));
  expect(capacityWith({ cpu: 12 }, pods, Array(count).fill(node), { remoteTolerations: [], offer: { share } })).toEqual(
    { cpu: expected },
  );
});
