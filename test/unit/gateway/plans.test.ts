import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { overlap, parseCidr } from "../../../src/data/ip.ts";
import { hubsOf, type Limits } from "../../../src/gateway/hubs.ts";
import type { Node } from "../../../src/kube/api/types.ts";
import { reachability } from "../../../src/pods/client/network/conditions.ts";
import { planGateways, type GatewayFacts } from "../../../src/pods/client/network/gateway-plan.ts";
import { gatewayRange, hubAnnotation, hubLabel, type GatewaySpec } from "../../../src/pods/protocol/gateway.ts";

const key = (digit: number) => `${digit}`.repeat(64);
const services = "10.96.0.0/12";

const real = (name: string, podCIDR?: string): Node => ({
  metadata: { name },
  spec: { podCIDR },
  status: { addresses: [{ type: "InternalIP", address: "10.210.0.5" }] },
});

function hub(digit: number, ranges: string, podCIDR?: string): Node {
  const contact = { publicKey: key(digit), addresses: [], port: 1, host: "", run: "" };
  const labels = { [hubLabel]: "true", "farlet.io/provider": "local", "farlet.io/entry": `e${digit}` };
  const annotations = { [hubAnnotation]: JSON.stringify(contact), "farlet.io/pod-ranges": ranges };
  return { metadata: { name: `e${digit}`, creationTimestamp: `200${digit}`, labels, annotations }, spec: { podCIDR } };
}

describe("a gateway", () => {
  const limits: Limits = {
    hubRanges: [],
    taken: [{ range: services, by: "Services" }],
    routed: [{ range: "172.24.0.0/16", by: "a route" }],
  };
  const refusals = (nodes: Node[], more: Partial<Limits> = {}) =>
    hubsOf([real("a", "10.209.0.0/24"), ...nodes], { ...limits, ...more }).map(({ refusal }) => refusal);

  test.for([
    ["0.0.0.0/0", "the protocol itself"],
    ["10.96.4.0/24", "Services"],
    ["10.209.0.0/20", "the pods of the node a"],
    ["10.210.0.0/20", "the node a"],
    ["172.24.0.0/20", "a route"],
    ["10.208.0.0/20,10.50.0.0/16", "10.50.0.0/16 is not among its --hub-ranges"],
    ["10.208.0.0/20 dev lo", "is no range"],
    ["10.208.0.0/0020", "is no range"],
  ])("refuses a hub with %s", ([ranges, cause]) => {
    expect(refusals([hub(1, ranges)])).toEqual([expect.stringContaining(cause)]);
  });

  test("serves a range that farlet chose, that its node was assigned, or that the owner allows", () => {
    const hubs = [hub(1, "10.208.0.0/20"), hub(2, "10.244.3.0/24", "10.244.3.0/24"), hub(3, "10.50.0.0/20")];
    expect(refusals(hubs, { hubRanges: ["10.50.0.0/16"] })).toEqual([undefined, undefined, undefined]);
  });

  test("takes no hub from an annotation alone, which a kubelet could write", () => {
    const { metadata } = hub(1, "10.208.0.0/20");
    expect(refusals([{ metadata: { ...metadata, labels: {} } }])).toEqual([]);
  });

  test("serves no two hubs whose ranges overlap, and prefers the older", () => {
    const range = fc.tuple(fc.nat(63), fc.integer({ min: 18, max: 24 })).map(([at, bits]) => `10.208.${at}.0/${bits}`);
    fc.assert(
      fc.property(fc.array(range, { minLength: 1, maxLength: 9 }), (ranges) => {
        const nodes = ranges.map((one, index) => hub(index, one)).reverse();
        const served = hubsOf(nodes, limits).filter(({ refusal }) => !refusal);
        expect(served[0].entry).toBe("e0");
        const cidrs = served.map((one) => parseCidr(one.ranges[0]));
        for (const cidr of cidrs) expect(cidrs.filter((other) => overlap(cidr, other))).toHaveLength(1);
      }),
    );
  });
});

describe("a hub", () => {
  const gateway = (name: string, digit: number, more: Partial<GatewaySpec> = {}) => ({
    metadata: { name },
    spec: {
      publicKey: key(digit),
      address: `169.254.224.${digit}`,
      podRanges: [],
      pods: [],
      hubs: [{ publicKey: key(1) }],
      ...more,
    },
  });
  const nodes = [real("b", "10.88.1.0/24"), real("a", "10.88.0.0/24"), hub(1, "10.208.0.0/20")];
  const own = { publicKey: key(1), ranges: ["10.208.0.0/20"], serviceRanges: [services] };
  const plan = (facts: Partial<GatewayFacts>) =>
    planGateways({ ...own, nodes, gateways: [gateway("a", 5), gateway("b", 6)], heard: [key(5), key(6)], ...facts });

  test("has each node's range behind its gateway", () => {
    expect(plan({})).toEqual({
      peers: { [key(5)]: ["169.254.224.5/32", "10.88.0.0/24"], [key(6)]: ["169.254.224.6/32", "10.88.1.0/24"] },
      routes: ["10.88.0.0/24", "10.88.1.0/24", gatewayRange],
      lacking: {},
    });
  });

  test("takes the range of a node on which a farlet runs as a pod", () => {
    const status = { addresses: [{ type: "InternalIP", address: "10.88.0.7" }] };
    const inPod = { metadata: { name: "sim", labels: { "farlet.io/provider": "simulated" } }, status };
    expect(plan({ nodes: [...nodes, inPod] })).toEqual(plan({}));
  });

  test("calls itself reachable only while it hears every real node's gateway", () => {
    expect(reachability(plan({}).lacking).status).toBe("True");
    expect(reachability(plan({ heard: [key(5)] }).lacking)).toMatchObject({
      status: "False",
      message: expect.stringMatching(/: b \(its gateway has no session with the hub\)$/),
    });
  });

  test.for([
    [{ podRanges: ["0.0.0.0/0"] }, "the protocol itself"],
    [{ podRanges: ["10.208.0.0/16"] }, "this entry's pods"],
    [{ podRanges: ["10.96.0.0/16"] }, "Services"],
    [{ podRanges: ["10.210.0.0/16"] }, "the node b"],
    [{ address: "169.254.213.1" }, "address is not in"],
  ] as [Partial<GatewaySpec>, string][])("takes no gateway with %j", ([spec, cause]) => {
    const { peers, routes, lacking } = plan({ gateways: [gateway("a", 5, spec)] });
    expect([peers, routes, lacking.a]).toEqual([{}, [], expect.stringContaining(cause)]);
  });

  test("takes a pod's address from within the pods' ranges, and from the gateway that it hears", () => {
    const spec = { podRanges: ["192.168.0.0/16"], pods: ["192.168.0.9", "10.208.0.1"] };
    const { peers } = plan({ gateways: [gateway("a", 5, spec), gateway("b", 6, spec)], heard: [key(6)] });
    expect(peers).toEqual({ [key(5)]: ["169.254.224.5/32"], [key(6)]: ["169.254.224.6/32", "192.168.0.9/32"] });
  });

  test("reaches another hub by the first gateway that reaches both, and none that gateways refuse", () => {
    const hubs = (trouble?: string) => [
      { publicKey: key(1) },
      { publicKey: key(2), trouble },
      { publicKey: key(3), trouble: "refused", isRefused: true },
    ];
    const { peers, routes } = plan({
      nodes: [...nodes, hub(2, "10.208.16.0/20"), hub(3, "11.0.0.0/8")],
      gateways: [gateway("a", 5, { hubs: hubs("away") }), gateway("b", 6, { hubs: hubs() })],
    });
    expect(peers[key(6)]).toContain("10.208.16.0/20");
    expect(routes).toEqual(["10.208.16.0/20", "10.88.0.0/24", "10.88.1.0/24", gatewayRange]);
  });
});
