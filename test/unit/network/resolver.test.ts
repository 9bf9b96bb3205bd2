import fc from "fast-check";
import { expect, test } from "vitest";
import { routerAddress, uplinkNetwork } from "../../../src/pods/protocol/network.ts";
import { hostNameServers, resolverFile } from "../../../src/pods/supervisor/network/resolver.ts";

const own = { firstSearches: [], nameservers: [], searches: [], options: [] };
const host =
  "# by hand\r\nnameserver 127.0.0.53 ; local\r\nnameserver fd00::1\r\nnameserver 192.0.2.9\r\ndomain old\r\nsearch site.test. .\r\noptions edns0\r\n";

test("a pod gets its host's last search list, and name servers that it can reach", () => {
  expect(resolverFile({ ...own, asks: "cluster", firstSearches: ["svc.c"] }, host, true)).toBe(
    `search svc.c site.test\nnameserver ${routerAddress}\noptions ndots:5\n`,
  );
  expect(resolverFile({ ...own, asks: "host" }, host, true)).toBe(
    `search site.test\nnameserver ${uplinkNetwork.resolver}\nnameserver 192.0.2.9\noptions edns0\n`,
  );
  expect(resolverFile({ ...own, asks: "host" }, host, false)).toContain("nameserver 127.0.0.53\nnameserver fd00::1\n");
  expect(resolverFile({ ...own, asks: "nobody", nameservers: ["192.0.2.1"] }, host, true)).toBe(
    "nameserver 192.0.2.1\n",
  );
});

test("whatever a host's file holds, there is a name server, and each is an address that is not the loopback", () => {
  const word = fc.oneof(fc.ipV4(), fc.ipV6(), fc.constantFrom("127.0.0.1", "0.0.0.0", "{", "#"), fc.string());
  const line = fc.tuple(fc.constantFrom("nameserver", "search", ""), word).map((words) => words.join(" "));
  fc.assert(
    fc.property(fc.array(line), (lines) => {
      expect(hostNameServers(lines.join("\n")).join(" ")).toMatch(
        /^(?:(?!127\.|0\.0\.0\.0)\d+\.\d+\.\d+\.\d+(?: |$))+$/,
      );
    }),
  );
});
