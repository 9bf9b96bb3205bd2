import { isIP } from "node:net";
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
