import { expect, test } from "vitest";
import { sysctlPath, whyForbidden } from "../../../src/kube/api/sysctls.ts";

test("a sysctl is written with dots or with slashes, and the other mark is part of a name", () => {
  const names = ["net.ipv4.conf.eno2/100.rp_filter", "net/ipv4/conf/eno2.100/rp_filter"];
  expect(names.map(sysctlPath)).toEqual([names[1], names[1]]);
});

test.for([
  ["kernel.shm_rmid_forced", {}, undefined],
  ["net/ipv4/tcp_rmem", {}, undefined],
  ["net.core.somaxconn", {}, '"net.core.somaxconn" not allowlisted'],
  ["net.ipv4.tcp_rmem", { hostNetwork: true }, '"net.ipv4.tcp_rmem" not allowed with host Net enabled'],
] as const)("%s in a pod with %j: %s", ([name, spec, why]) => {
  expect(whyForbidden({ containers: [], securityContext: { sysctls: [{ name, value: "1" }] }, ...spec })).toBe(why);
});
