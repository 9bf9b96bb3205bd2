import fc from "fast-check";
import { expect, test } from "vitest";
import { rangesAtHome } from "../../../src/providers/cluster/node/address-plan.ts";
import { Addresses } from "../../../src/providers/cluster/node/addresses.ts";

function following(facts, isReachable = true) {
  const addresses = new Addresses(() => addresses.follow(all, isReachable));
  const all = { network: "tunnel", tunnel: undefined, homeRanges: [], remoteRanges: [], ...facts };
  addresses.follow(all, isReachable);
  return addresses;
}

test("whatever the ranges and aliases, an address that is shown means one pod on that side", () => {
  const range = fc
    .tuple(fc.nat(7), fc.integer({ min: 21, max: 24 }))
    .map(([block, prefix]) => `10.0.${block}.0/${prefix}`);
  const aliases = fc.array(fc.record({ cidr: range, seenAs: fc.option(range, { nil: undefined }) }), { maxLength: 2 });
  const blocks = fc.uniqueArray(fc.nat(7), { minLength: 1, maxLength: 2 });
  let shown = 0;
  fc.assert(
    fc.property(aliases, aliases, blocks, blocks, (homePods, remotePods, ...sides) => {
      const [homeRanges, remoteRanges] = sides.map((side) => side.map((block) => `10.0.${block}.0/24`));
      const [home, remote] = sides.map((side) => side.map((block) => `10.0.${block}.9`));
      const addresses = following({ tunnel: { homePods, remotePods }, homeRanges, remoteRanges });
      const atHome = [...home, ...remote.flatMap((one) => addresses.toHome(one) ?? [])];
      const there = [...remote, ...home.flatMap((one) => addresses.toRemote(one) ?? [])];
      for (const side of [atHome, there]) expect(side).toEqual([...new Set(side)]);
      expect(atHome.length === home.length).toBe(addresses.problem !== undefined);
      if (!addresses.problem) shown++;
    }),
    { numRuns: 2000 },
  );
  expect(shown).toBeGreaterThan(50);
});

const alias = (cidr, seenAs) => [{ cidr, seenAs }];

test.for([
  ["NetworkUnset", { network: undefined }],
  ["TunnelInvalid", { tunnel: { remotePods: alias("10.88.0.0/15", "10.71.0.0/24") } }],
  [
    "TunnelInvalid",
    { tunnel: { remotePods: [...alias("10.1.0.0/16", "10.71.0.0/16"), ...alias("10.2.0.0/16", "10.71.0.0/16")] } },
  ],
  ["RangesOverlap", { tunnel: { remotePods: alias("10.88.0.0/16", "10.71.0.0/16"), homePods: alias("10.88.0.0/16") } }],
  ["RangesOverlap", { network: "direct", homeRanges: ["10.88.0.0/24"], remoteRanges: ["10.88.0.0/16"] }],
  // The remote's nodes are not known, and its pod shows the overlap.
  ["RangesOverlap", { network: "direct", homeRanges: ["10.88.0.0/24"] }],
])("%s withholds addresses both ways: %j", ([reason, facts]) => {
  const addresses = following(facts);
  expect([addresses.toHome("10.88.0.2"), addresses.toRemote("10.88.0.2"), addresses.problem?.reason]).toEqual([
    undefined,
    undefined,
    reason,
  ]);
});

test("nothing passes through a tunnel that is down", () => {
  expect([true, false].map((isUp) => following({ tunnel: {} }, isUp).toRemote("10.1.0.1"))).toEqual([
    "10.1.0.1",
    undefined,
  ]);
});

test("the ranges at home include those of other remote clusters, and not our own", () => {
  const remote = (name, remoteId, range) => ({
    metadata: {
      name,
      labels: { "farlet.io/provider": "cluster" },
      annotations: { "cluster.farlet.io/peering": JSON.stringify({ version: 1, remoteId, podRanges: [range] }) },
    },
    spec: { podCIDR: "unused" },
  });
  const nodes = [
    remote("west", "w", "a"),
    remote("west-gpu", "w", "b"),
    remote("east", "e", "c"),
    { spec: { podCIDR: "d" } },
  ];
  expect(rangesAtHome(nodes, { node: "west", remoteId: "w" })).toEqual(["c", "d"]);
});
