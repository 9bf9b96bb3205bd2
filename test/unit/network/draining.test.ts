import { expect, test } from "vitest";
import { standingOf } from "../../../src/pods/client/network/draining.ts";

const endpoint = (uid: string, ready: boolean, serving = true) => ({
  addresses: [],
  targetRef: { uid },
  conditions: { ready, serving },
});

test.for([
  [[endpoint("own", true), endpoint("other", true)], "ready"],
  [[endpoint("own", false), endpoint("other", true)], "leaving"],
  [[endpoint("own", false, false), endpoint("other", true)], "none"],
  [[endpoint("own", true), endpoint("other", false)], "none"],
  [[endpoint("other", true)], "none"],
  [undefined, "none"],
] as const)("a pod waits only for a Service that sends it calls and has another pod: %j", ([endpoints, standing]) => {
  expect(standingOf("own", [{ addressType: "IPv4", endpoints }] as never)).toBe(standing);
});
