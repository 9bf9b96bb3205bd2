import fc from "fast-check";
import { expect, test } from "vitest";
import type { Pod } from "../../../src/kube/api/types.ts";
import { namesFileOf, serviceLabel } from "../../../src/pods/client/host-network/name-records.ts";
import { mostNameRecords } from "../../../src/pods/protocol/host-network.ts";

const headless = (namespace: string, more = {}) => ({
  metadata: { name: "db", namespace },
  spec: { clusterIP: "None", selector: { app: "db" }, ...more },
});

test("a pod with the loopback address has a name when an EndpointSlice would give it one", () => {
  const flags = fc.record({
    ready: fc.boolean(),
    publishes: fc.boolean(),
    selected: fc.boolean(),
    ended: fc.boolean(),
    named: fc.boolean(),
  });
  fc.assert(
    fc.property(flags, ({ ready, publishes, selected, ended, named }) => {
      const pod: Pod = {
        metadata: { name: "p", namespace: "a", uid: "u", labels: { app: selected ? "db" : "web" } },
        spec: { containers: [], hostname: "db-0", subdomain: named ? "db" : "other" },
        status: {
          podIP: "127.0.0.1",
          phase: ended ? "Failed" : "Running",
          conditions: [{ type: "Ready", status: ready ? "True" : "False" }],
        },
      };
      const services = [headless("a", { publishNotReadyAddresses: publishes }), headless("b")];
      const { records } = namesFileOf({ services, slices: [], loopbackPods: [pod] }, new Set());
      const record = { namespace: "a", service: "db", address: "127.0.0.1", host: named ? "db-0" : "127-0-0-1" };
      expect(records).toEqual(selected && !ended && (ready || publishes) ? [record] : []);
    }),
  );
});

test("beyond the limit, the namespaces that have pods keep their names", () => {
  const slice = (namespace: string, length: number) => ({
    metadata: { namespace, labels: { [serviceLabel]: "db" } },
    addressType: "IPv4",
    endpoints: Array.from({ length }, (_, index) => ({ addresses: [`10.0.${index >> 8}.${index & 255}`] })),
  });
  const sources = {
    services: [headless("a"), headless("z")],
    slices: [slice("a", mostNameRecords), slice("z", 3), slice("z", 3)],
    loopbackPods: [],
  };
  const { records, omitted } = namesFileOf(sources, new Set(["z"]));
  expect([records.length, records.filter(({ namespace }) => namespace === "z").length, omitted]).toEqual([
    mostNameRecords,
    3,
    3,
  ]);
});
