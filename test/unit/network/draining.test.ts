import { expect, test } from "vitest";
import { standingsIn } from "../../../src/pods/client/network/draining.ts";

const endpoint = (uid: string, conditions: object = { ready: true }) => ({
  addresses: [],
  targetRef: { uid },
  conditions,
});
const slice = (endpoints: readonly object[] | undefined, service = "web", labels = {}) =>
  ({ metadata: { labels: { "kubernetes.io/service-name": service, ...labels } }, endpoints }) as never;
const [own, other] = [endpoint("own"), endpoint("other")];
const leaving = endpoint("own", { ready: false, serving: true });

test.for([
  ["beside another", [slice([own, other])], "ready"],
  ["whose other pod is in another slice", [slice([own]), slice([other])], "ready"],
  ["without conditions", [slice([endpoint("own", {}), endpoint("other", {})])], "ready"],
  ["that has left only one of its Services", [slice([own, other]), slice([leaving, other], "api")], "ready"],
  ["that has just left", [slice([leaving, other])], "leaving"],
  ["that does not serve", [slice([endpoint("own", { ready: false, serving: false }), other])], undefined],
  ["that is the only one ready", [slice([own, endpoint("other", { ready: false })])], undefined],
  ["that is alone in its Service", [slice([own]), slice([own]), slice([other], "api")], undefined],
  ["that stays published", [slice([endpoint("own", { ready: true, terminating: true }), other])], undefined],
  ["of a headless Service", [slice([own, other], "web", { "service.kubernetes.io/headless": "" })], undefined],
  ["in no Service", [slice([other]), slice(undefined)], undefined],
] as const)("the standing of a pod %s", ([, slices, standing]) => {
  expect(standingsIn(slices).get("own")).toBe(standing);
});
