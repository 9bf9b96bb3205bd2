import { BlockList, isIP } from "node:net";
import ipaddr from "ipaddr.js";

export interface Address {
  /** 32 for IPv4 and 128 for IPv6. */
  bits: number;
  value: bigint;
}

/** Its `value` is its first address. */
export interface Cidr extends Address {
  prefix: number;
}

/** Undefined for anything but a plain address: no zone, and none of IPv4's short or octal forms. */
export function parseAddress(text: string): Address | undefined {
  if (!isIP(text) || text.includes("%")) return undefined;
  const bytes = Buffer.from(ipaddr.parse(text).toByteArray());
  return { bits: bytes.length * 8, value: BigInt(`0x${bytes.toString("hex")}`) };
}

/** In the canonical form, which the API server asks for. */
export function formatAddress({ bits, value }: Address): string {
  return ipaddr.fromByteArray([...Buffer.from(value.toString(16).padStart(bits / 4, "0"), "hex")]).toString();
}

/** Host bits in the text are dropped. */
export function parseCidr(text: string): Cidr {
  const [, host = "", length] = /^([^/]+)\/(\d{1,3})$/.exec(text.trim()) ?? [];
  const [address, prefix] = [parseAddress(host), Number(length)];
  if (!address || prefix > address.bits) throw new Error(`${JSON.stringify(text)} is no range, such as 10.244.0.0/16`);
  return { ...address, prefix, value: address.value - (address.value % sizeOf({ ...address, prefix })) };
}

/** A range, or one address alone. */
export function parseNetwork(text: string): Cidr {
  const address = parseAddress(text.trim());
  return address ? { ...address, prefix: address.bits } : parseCidr(text);
}

/** Tells of any text whether it is an address in one of the ranges. An IPv4 address may be mapped into IPv6. */
export function withinAny(ranges: readonly Cidr[]): (host: string) => boolean {
  const list = new BlockList();
  for (const range of ranges) list.addSubnet(formatAddress(range), range.prefix, range.bits === 32 ? "ipv4" : "ipv6");
  return (host) => list.check(host, isIP(host) === 6 ? "ipv6" : "ipv4");
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || withinAny(["127.0.0.0/8", "::1"].map(parseNetwork))(host);
}

export function formatCidr(cidr: Cidr): string {
  return `${formatAddress(cidr)}/${cidr.prefix}`;
}

export function sizeOf({ bits, prefix }: Pick<Cidr, "bits" | "prefix">): bigint {
  return 1n << BigInt(bits - prefix);
}

export function overlap(a: Cidr, b: Cidr): boolean {
  return contains(a, b) || contains(b, a);
}

export function contains(cidr: Cidr, { bits, value }: Address): boolean {
  return bits === cidr.bits && value >= cidr.value && value < cidr.value + sizeOf(cidr);
}

/** The range of that prefix which holds this one, or itself if it is as wide. */
export function widened(cidr: Cidr, prefix: number): Cidr {
  return cidr.prefix <= prefix
    ? cidr
    : { ...cidr, prefix, value: cidr.value - (cidr.value % sizeOf({ ...cidr, prefix })) };
}

export function covers(outer: Cidr, inner: Cidr): boolean {
  return outer.prefix <= inner.prefix && contains(outer, inner);
}
