/**
 * Requests for the kernel's routing socket. `ip` cannot serve here: a link between two user namespaces can be made only
 * from their parent, which may not enter either one's network.
 */

import { parseNetwork } from "../../../data/ip.ts";
import { AF_INET } from "../launcher/linux.ts";

const [RTM_NEWLINK, RTM_DELLINK, RTM_SETLINK, RTM_NEWADDR, RTM_NEWROUTE, RTM_DELROUTE] = [16, 17, 19, 20, 24, 25];
const [RTM_NEWRULE, FR_ACT_TO_TBL, FRA_FWMARK] = [32, 1, 10];
const [NLM_F_REQUEST, NLM_F_ACK, NLM_F_REPLACE, NLM_F_EXCL, NLM_F_CREATE] = [1, 4, 0x100, 0x200, 0x400];
const [IFLA_IFNAME, IFLA_MTU, IFLA_LINKINFO, IFLA_NET_NS_FD, IFLA_NUM_TX_QUEUES, IFLA_NUM_RX_QUEUES] = [
  3, 4, 18, 28, 31, 32,
];
const [IFLA_INFO_KIND, IFLA_INFO_DATA, VETH_INFO_PEER, IFF_UP, IFA_LOCAL] = [1, 2, 1, 1, 2];
const [RTA_DST, RTA_OIF, RTA_GATEWAY, RTA_METRICS, RTAX_MTU] = [1, 4, 5, 8, 2];
const [RT_TABLE_MAIN, RTPROT_STATIC, RTN_UNICAST, RTN_UNREACHABLE] = [254, 4, 1, 7];
const [RT_SCOPE_UNIVERSE, RT_SCOPE_LINK, RT_SCOPE_NOWHERE] = [0, 253, 255];

function word(value: number): Buffer {
  return Buffer.from(Uint32Array.of(value).buffer);
}

function halves(low: number, high: number): Buffer {
  return Buffer.from(Uint16Array.of(low, high).buffer);
}

function attribute(type: number, ...parts: (Buffer | string | number)[]): Buffer {
  const data = Buffer.concat(
    parts.map((part) =>
      typeof part === "string" ? Buffer.from(`${part}\0`) : typeof part === "number" ? word(part) : part,
    ),
  );
  return Buffer.concat([halves(4 + data.length, type), data, Buffer.alloc(-data.length & 3)]);
}

function request(type: number, flags: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  return Buffer.concat([
    word(16 + body.length),
    halves(type, flags | NLM_F_REQUEST | NLM_F_ACK),
    Buffer.alloc(8),
    body,
  ]);
}

function link(name: string, flags = 0): Buffer {
  return Buffer.concat([Buffer.alloc(8), word(flags), word(flags), attribute(IFLA_IFNAME, name)]);
}

function network(text: string): { bytes: Buffer; prefix: number } {
  const { value, prefix } = parseNetwork(text);
  return { bytes: word(Number(value)).swap32(), prefix };
}

/** A pair of links, of which `name` is up. The other lies in the namespace that the sender has open as `peerNamespace`. */
export function addVeth(name: string, peer: string, peerNamespace: number, mtu: number): Buffer {
  // By default each end gets two queues for every CPU of the host.
  const both = [attribute(IFLA_MTU, mtu), attribute(IFLA_NUM_TX_QUEUES, 1), attribute(IFLA_NUM_RX_QUEUES, 1)];
  const other = attribute(VETH_INFO_PEER, link(peer), attribute(IFLA_NET_NS_FD, peerNamespace), ...both);
  const kind = attribute(IFLA_LINKINFO, attribute(IFLA_INFO_KIND, "veth"), attribute(IFLA_INFO_DATA, other));
  return request(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, link(name, IFF_UP), ...both, kind);
}

export function deleteLink(name: string): Buffer {
  return request(RTM_DELLINK, 0, link(name));
}

export function setUp(name: string, mtu?: number): Buffer {
  return request(RTM_SETLINK, 0, link(name, IFF_UP), ...(mtu ? [attribute(IFLA_MTU, mtu)] : []));
}

export function addAddress(index: number, address: string): Buffer {
  const { bytes, prefix } = network(address);
  const header = [Buffer.of(AF_INET, prefix, 0, RT_SCOPE_UNIVERSE), word(index)];
  return request(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, ...header, attribute(IFA_LOCAL, bytes));
}

function route(to: string, scope: number, type: number, table = RT_TABLE_MAIN): Buffer {
  const { bytes, prefix } = network(to);
  const header = Buffer.of(AF_INET, prefix, 0, 0, table, RTPROT_STATIC, scope, type, 0, 0, 0, 0);
  return Buffer.concat([header, attribute(RTA_DST, bytes)]);
}

interface Way {
  index?: number;
  via?: string;
  mtu?: number;
  table?: number;
}

/** Replaces the route to a range or an address. With neither a link nor a router, packets for it are refused. */
export function setRoute(to: string, { index, via, mtu, table }: Way = {}): Buffer {
  const attributes = [
    ...(index ? [attribute(RTA_OIF, index)] : []),
    ...(via ? [attribute(RTA_GATEWAY, network(via).bytes)] : []),
    ...(mtu ? [attribute(RTA_METRICS, attribute(RTAX_MTU, mtu))] : []),
  ];
  const header = route(
    to,
    index && !via ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
    index || via ? RTN_UNICAST : RTN_UNREACHABLE,
    table,
  );
  return request(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, header, ...attributes);
}

/** Packets with this mark take the routing table of the same number. */
export function addMarkRule(mark: number): Buffer {
  const header = Buffer.of(AF_INET, 0, 0, 0, mark, 0, 0, FR_ACT_TO_TBL, 0, 0, 0, 0);
  return request(RTM_NEWRULE, NLM_F_CREATE, header, attribute(FRA_FWMARK, mark));
}

export function deleteRoute(to: string): Buffer {
  return request(RTM_DELROUTE, 0, route(to, RT_SCOPE_NOWHERE, 0));
}
