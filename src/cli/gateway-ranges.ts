import { isIPv4 } from "node:net";
import { InvalidArgumentError, Option } from "commander";

export function parseRanges(text: string): string[] {
  return text.split(",").map((range) => {
    const [, address = "", length] = /^(.*)\/(\d{1,2})$/.exec(range) ?? [];
    const value = address.split(".").reduce((sum, byte) => sum * 256 + Number(byte), 0);
    if (!isIPv4(address) || Number(length) < 8 || Number(length) > 32 || value % 2 ** (32 - Number(length)) !== 0)
      throw new InvalidArgumentError("Use ranges of IPv4 from /8 to /32, such as 192.168.0.0/16, separated by commas.");
    return range;
  });
}

/** The options of `gateway`, which `manifests --gateway` passes on. */
export function gatewayRangeOptions(): Option[] {
  return [
    new Option("--pod-ranges <ranges>", "of real pods, where the network plugin ignores podCIDR"),
    new Option("--hub-ranges <ranges>", "that farlet's pods may have, beside those that it chooses by itself"),
  ].map((option) => option.argParser(parseRanges).default([], "none"));
}
