import fc from "fast-check";
import { expect, test } from "vitest";
import { overlap, parseCidr, parseNetwork } from "../../../src/data/ip.ts";
import { layoutOf } from "../../../src/gateway/tunnel/layout.ts";
import { planKey, planOf, reportAnnotation } from "../../../src/pods/protocol/peering.ts";
import { Addresses } from "../../../src/providers/cluster/node/addresses.ts";
import { planTunnel, type Planned } from "../../../src/providers/cluster/peering/plan.ts";
import { chooseRanges, widest } from "../../../src/providers/cluster/peering/ranges.ts";

const range = fc
  .tuple(
    fc.constantFrom("10.88", "10.89", "10.64", "100.112", "100.113", "192.168"),
    fc.constantFrom(0, 128),
    fc.constantFrom(14, 16, 17, 24),
  )
  .map(([start, third, prefix]) => `${start}.${third}.0/${prefix}`);
const side = fc.record({
  blocks: fc.array(range, { maxLength: 3 }).map(widest),
  approved: fc.array(range, { maxLength: 4 }),
  taken: fc.array(range, { maxLength: 4 }),
  aliases: fc.array(fc.record({ cidr: range, seenAs: range }), { maxLength: 3 }),
});
const aliasRange = "100.64.0.0/10";
const clash = (one: string, others: readonly string[]) =>
  others.find((other) => overlap(parseNetwork(one), parseNetwork(other)));

test("each side sees the other where nothing else is, and what was chosen stays", () => {
  fc.assert(
    fc.property(side, side, fc.double({ min: 0, max: 0.999, noNaN: true }), (home, remote, random) => {
      const chosen = chooseRanges({ home, remote, aliasRange }, undefined, () => random);
      const seen = [...chosen.home, ...chosen.remote].map(({ seenAs }) => seenAs);
      for (const [index, one] of seen.entries())
        expect(clash(one, [chosen.transit, ...seen.toSpliced(index, 1)])).toBeUndefined();
      for (const [aliases, own, other] of [
        [chosen.home, home, remote],
        [chosen.remote, remote, home],
      ] as const) {
        expect(aliases.map(({ cidr }) => cidr)).toEqual(own.blocks);
        expect(clash(chosen.transit, [...own.taken, ...own.blocks])).toBeUndefined();
        for (const { cidr, seenAs } of aliases) {
          expect([clash(seenAs, [...other.taken, ...other.blocks]), parseCidr(seenAs).prefix]).toEqual([
            undefined,
            parseCidr(cidr).prefix,
          ]);
          expect(clash(seenAs, seenAs === cidr ? [...own.approved, aliasRange] : [aliasRange])).toBeTruthy();
        }
      }
      const again = { home: { ...home, aliases: chosen.home }, remote: { ...remote, aliases: chosen.remote } };
      expect(chooseRanges({ ...again, aliasRange }, chosen.transit, () => 0.999 - random)).toEqual(chosen);
    }),
  );
});

const keyOf = (node: string) => Buffer.from(node.padEnd(32)).toString("hex");

interface Member {
  hears?: Record<string, boolean>;
  trouble?: string;
  annotations?: object;
  podCIDR?: string;
  isReady?: boolean;
}

function sideOf(second: number, members: Record<string, Member>, plan?: Planned["home"]) {
  const all = Object.entries(members).map(([name, member], index) => ({
    name,
    address: `192.0.${second}.${index + 1}`,
    index,
    ...member,
  }));
  const nodes = all.map(
    ({ name, address, index, annotations, podCIDR = `10.${second}.${index}.0/24`, isReady = true }) => ({
      metadata: { name, annotations },
      spec: { podCIDR },
      status: {
        addresses: [{ type: "InternalIP", address }],
        conditions: [{ type: "Ready", status: isReady ? "True" : "Unknown" }],
      },
    }),
  );
  const pods = all.map(({ name, address, hears = {}, trouble }) => {
    const verdicts = Object.fromEntries(Object.entries(hears).map(([node, is]) => [keyOf(node), is]));
    const report = { version: 1, publicKey: keyOf(name), port: 51850, routed: [], pods: [], hears: verdicts, trouble };
    return {
      metadata: { name: `tunnel-${name}`, annotations: { [reportAnnotation]: JSON.stringify(report) } },
      spec: { nodeName: name },
      status: { hostIP: address, containerStatuses: [{ state: { running: {} } }] },
    };
  });
  return {
    record: { podRanges: [`10.${second}.0.0/16`], areGiven: false, serviceRanges: [] },
    nodes,
    pods,
    plan,
  } as never;
}

function planned(home: Record<string, Member>, remote: Record<string, Member>, before?: Planned) {
  return planTunnel({
    home: sideOf(1, home, before?.home),
    remote: sideOf(2, remote, before?.remote),
    aliasRange: "100.112.0.0/12",
    stored: before,
    ofOtherPeers: [],
  });
}

const [h, a, b] = [{ hears: { a: true } }, { hears: { h: true, b: true } }, { hears: { a: true } }];
const connected = planned({ h }, { a, b }, planned({ h: {} }, { a: {}, b: {} }));

test.for<[string, Member, Record<string, Member>, string, string, string?]>([
  ["all hear each other", h, { a, b }, "a", "Connected"],
  [
    "the link between the clusters is cut",
    { hears: { a: false } },
    { a: { hears: { h: false, b: true } }, b },
    "a",
    "Error",
    "do not hear",
  ],
  ["it is cut one way", h, { a: { hears: { h: false, b: true } }, b }, "a", "Error", "do not hear"],
  [
    "another node is cut off",
    h,
    { a: { hears: { h: true, b: false } }, b: { hears: { a: false } } },
    "a",
    "Connected",
    "b in the remote",
  ],
  [
    "the border's node has died",
    { hears: { a: false } },
    { a, b: { hears: { a: false } } },
    "b",
    "Connected",
    "a in the remote",
  ],
  ["the border stops", h, { a: { ...a, trouble: "it has stopped" }, b }, "b", "Connected", "a in the remote"],
  ["the only gateway stops", h, { a: { ...a, trouble: "it has stopped" } }, "a", "Error", "it has stopped"],
  ["the only node loses its API server", h, { a: { ...a, isReady: false } }, "a", "Connected"],
  [
    "the nodes of both sides have died",
    { ...h, isReady: false },
    { a: { ...a, isReady: false } },
    "a",
    "Error",
    "not Ready",
  ],
  [
    "another node is public",
    h,
    { a, b: { ...b, annotations: { "cluster.farlet.io/public-address": "203.0.113.9:7" } } },
    "b",
    "Connected",
  ],
])("when %s", ([, atHome, members, border, state, words]) => {
  const { remote, status, spec } = planned({ h: atHome }, members, connected);
  expect([remote.border, status.state, spec]).toEqual([border, state, connected.spec]);
  expect(status.message).toEqual(words && expect.stringContaining(words));
});

test("a tunnel is not connected before both borders have had an answer", () => {
  expect(planned({ h }, { a: {} }).status.state).toBe("Connecting");
  expect(planned({ h }, {}).status).toEqual({ state: "Connecting", message: "There is no gateway in the remote." });
});

test("a range that a remote node brings later gets an alias, so the remote chooses no route at home", () => {
  const { spec, home } = planned({ h }, { a, b: { ...b, podCIDR: "8.8.8.0/24" } }, connected);
  expect(spec.remotePods).toEqual([
    { cidr: "10.2.0.0/16", seenAs: "None" },
    { cidr: "8.8.0.0/16", seenAs: expect.stringMatching(/^100\./) },
  ]);
  expect(clash("8.8.8.8", home.farRanges)).toBeUndefined();
  expect(() => planned({ h }, { a, b: { ...b, podCIDR: "8.0.0.0/10" } }, connected)).toThrow("no /10 is free");
});

test("a border takes from each peer only that peer's sources", () => {
  const plan = planOf({ data: { [planKey]: JSON.stringify(connected.remote) } })!;
  const sources = (node: string) =>
    layoutOf(plan, { link: "l", table: 1, publicKey: keyOf(node) })?.peers.map(({ allowed }) => allowed);
  const [ofA, ofB] = plan.gateways.map(({ address }) => `${address}/32`);
  const ofHome = [plan.transit.replace("/19", "/20"), "10.1.0.0/16"];
  expect(["a", "b", "c"].map(sources)).toEqual([[[ofB, "10.2.1.0/24"], ofHome], [[ofA, ...ofHome]], undefined]);
  expect(
    planOf({ data: { [planKey]: JSON.stringify({ ...plan, farRanges: ["10.0.0.0/8 }; flush ruleset"] }) } }),
  ).toBeUndefined();
});

test("with gateways, no address is shown that they do not lead to", () => {
  const addresses = new Addresses(() => {});
  const tunnel = {
    homePods: [{ cidr: "10.88.0.0/16", seenAs: "100.112.0.0/16" }],
    remotePods: [{ cidr: "10.2.0.0/16", seenAs: "None" }],
  };
  addresses.follow({ network: "gateway", tunnel, homeRanges: [], remoteRanges: [], bypassed: ["10.88.7.0/24"] }, true);
  expect(["10.88.0.2", "10.88.7.2", "192.0.1.1"].map(addresses.toRemote)).toEqual([
    "100.112.0.2",
    undefined,
    undefined,
  ]);
  expect(["10.2.0.2", "192.0.2.1"].map((one) => addresses.toHome(one))).toEqual(["10.2.0.2", undefined]);
});
