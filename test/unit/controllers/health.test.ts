import fc from "fast-check";
import { expect, test } from "vitest";
import { evictionTime } from "../../../src/controllers/node-lifecycle/deadlines.ts";
import { Monitor } from "../../../src/controllers/node-lifecycle/monitor.ts";
import { lifecycleOptions } from "../../../src/controllers/node-lifecycle/options.ts";
import { wantedTaints } from "../../../src/controllers/node-lifecycle/taints.ts";
import { taintRate } from "../../../src/controllers/node-lifecycle/zones.ts";
import type { Node, Pod } from "../../../src/kube/api/types.ts";

const options = lifecycleOptions.parse({ mode: "replace" });
const [graceMs, names] = [50_000, ["a", "b", "c", "d", "e"]];
const nodeOf = (name: string, status: string, lastHeartbeatTime: string): Node => ({
  metadata: { name },
  status: { conditions: [{ type: "Ready", status, lastHeartbeatTime }] },
});

test.for([
  [10, 2, 0.1],
  [1, 2, 0.1],
  [3, 3, 0.1],
  [2, 3, 0],
  [22, 28, 0],
  [22, 29, 0.01],
  [0, 100, 0.1],
])("a zone with %i Ready and %i other nodes has the rate %d", ([ready, notReady, rate]) => {
  expect(taintRate({ ready, notReady }, options)).toBe(rate);
});

test("whatever nodes and outages do, verdicts follow our own clock, and taints their rate and their holds", () => {
  const name = fc.constantFrom(...names);
  const step = fc.oneof(
    fc.record({ renews: fc.subarray(names) }),
    fc.record({ reports: name, status: fc.constantFrom("True", "True", "False") }),
    { weight: 3, arbitrary: fc.record({ wait: fc.constantFrom(1000, 5000, 20_000) }) },
    fc.record({ outage: fc.nat(9) }),
  );
  fc.assert(
    fc.property(fc.array(step, { minLength: 20, maxLength: 60, size: "max" }), (script) => {
      let [now, beat, troubleAt, lastTaintAt, wasAllDown] = [0, 1e6, -Infinity, -Infinity, false];
      const monitor = new Monitor(options, () => now);
      const model = new Map(names.map((one) => [one, { status: "True", heardAt: 0, tainted: false }]));
      for (const one of names) monitor.observe(nodeOf(one, "True", "0"));
      for (const act of script) {
        // The nodes' clocks run backwards.
        if ("renews" in act)
          for (const one of act.renews) [model.get(one)!.heardAt] = [now, monitor.observeLease(one, `${beat--}`)];
        else if ("reports" in act) {
          Object.assign(
            model.get(act.reports)!,
            { status: act.status, heardAt: now },
            act.status === "True" && { tainted: false },
          );
          monitor.observe(nodeOf(act.reports, act.status, `${beat--}`));
        } else if ("wait" in act) now += act.wait;
        else if (act.outage === 0) [troubleAt] = [now, monitor.doubt()];

        const states = [...model.values()];
        const ready = states.filter(({ status }) => status === "True");
        if (wasAllDown && ready.length > 0) troubleAt = now;
        wasAllDown = ready.length === 0;
        const changed = monitor.pass();
        const isFree =
          ready.some(({ heardAt }) => now - heardAt <= graceMs / 2) &&
          now - troubleAt >= graceMs &&
          states.length - ready.length < 3;
        for (const [one, state] of model) {
          const watched = monitor.nodes.get(one)!;
          if (watched.mayTaint && !state.tainted) {
            expect([isFree, state.status === "True", now - lastTaintAt >= 10_000, changed.includes(one)]).toEqual([
              true,
              false,
              true,
              true,
            ]);
            lastTaintAt = now;
          }
          state.tainted = watched.mayTaint;
          expect(state.tainted && wasAllDown).toBe(false);
          expect(watched.held !== undefined).toBe(state.status !== "True" && !state.tainted);
          const isSilent = state.status !== "Unknown" && now - Math.max(state.heardAt, troubleAt) > graceMs;
          expect(monitor.isSilent(watched)).toBe(isSilent);
          if (isSilent) [state.status] = ["Unknown", monitor.observe(nodeOf(one, "Unknown", "0"))];
        }
      }
    }),
  );
});

test("taints settle after one write, never hold both keys of an outage, and keep all of others", () => {
  const keys = ["not-ready", "unreachable", "disk-pressure", "out-of-service"].map(
    (key) => `node.kubernetes.io/${key}`,
  );
  const taints = fc.uniqueArray(
    fc.record({ key: fc.constantFrom(...keys, "theirs"), effect: fc.constantFrom("NoSchedule", "NoExecute") }),
    { selector: (taint) => JSON.stringify(taint) },
  );
  const verdicts = fc.record({
    mirrors: fc.boolean(),
    mayTaint: fc.boolean(),
    isShutDown: fc.boolean(),
    needsTimes: fc.boolean(),
  });
  fc.assert(
    fc.property(taints, fc.constantFrom("True", "False", "Unknown"), verdicts, (stored, status, verdict) => {
      const after = (list: object[], now: string) =>
        wantedTaints({ ...nodeOf("n", status, ""), spec: { taints: list } } as Node, { ...verdict, now });
      const first = after(stored, "1");
      expect(after(first, "2")).toEqual(first);
      const isTheirs = ({ key }) => !verdict.mirrors || /theirs|out-of-service/.test(key);
      expect(first.filter(({ key }) => !key.includes("shutdown")).filter(isTheirs)).toMatchObject(
        stored.filter(isTheirs).map((taint) => ({ ...taint })),
      );
      if (verdict.mirrors)
        expect(new Set(first.map(({ key }) => key).filter((key) => keys.slice(0, 2).includes(key))).size).toBe(
          status === "True" ? 0 : 1,
        );
    }),
  );
});

test("a countdown starts at the taint, or when the pod came if that was later", () => {
  const node = { spec: { taints: [{ key: "k", effect: "NoExecute", timeAdded: "2030-01-01T00:01:00Z" }] } };
  const at = (creationTimestamp: string) =>
    new Date(
      evictionTime(
        {
          metadata: { creationTimestamp },
          spec: { tolerations: [{ operator: "Exists", tolerationSeconds: 10 }] },
        } as Pod,
        node,
      ),
    ).toISOString();
  expect([at("2030-01-01T00:00:00Z"), at("2030-01-01T00:02:00Z")]).toEqual([
    "2030-01-01T00:01:11.000Z",
    "2030-01-01T00:02:11.000Z",
  ]);
});

test("the taint of an outage evicts nothing from a node that is Ready again", () => {
  const taints = [{ key: "node.kubernetes.io/unreachable", effect: "NoExecute" }];
  const at = (status: string) =>
    evictionTime({ metadata: {}, spec: {} } as Pod, { ...nodeOf("n", status, ""), spec: { taints } });
  expect([at("Unknown"), at("True")]).toEqual([0, Infinity]);
});
