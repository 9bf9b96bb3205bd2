import { expect, onTestFinished, test } from "vitest";
import type { Pod } from "../../../src/kube/types.ts";
import type { ContainerFacts } from "../../../src/provider.ts";
import { BaseModules } from "../../../src/providers/modules/base-modules.ts";
import { newClaim } from "../../../src/providers/modules/claim.ts";
import { Owners } from "../../../src/providers/modules/owners.ts";

test("a swap back, before any list has come, does not find the version that the base has dropped", () => {
  const life = new AbortController();
  onTestFinished(() => life.abort());
  const sent: string[] = [];
  let facts: ContainerFacts | undefined;
  const modules = new BaseModules({
    async send({ name }) {
      if (name !== "queryAllBiz") sent.push(name);
    },
    isReachable: () => true,
    report: (_uid, containers) => (facts = containers?.a),
    event: () => {},
    record: () => {},
    address: () => undefined,
    owners: new Owners({ ownsBase: true, isNodeBase: () => true, takeBaseline: () => [], leftAlone: () => {} }),
    installDueAt: () => 0,
    orphanDueAt: () => Infinity,
    replyMs: 10_000,
    signal: life.signal,
  });
  modules.takeList([], { now: performance.now() });
  function want(bizVersion: string) {
    const request = { bizName: "a", bizVersion, bizUrl: `file:///${bizVersion}.js`, installStrategy: "swap" } as const;
    modules.claim("u", [newClaim({ metadata: { uid: "u" } } as Pod, { name: "a" }, request, facts)]);
    return request;
  }
  for (const version of ["1", "2"]) {
    const module = want(version);
    const installed = { ...module, state: "ACTIVATED" };
    modules.takeOperation(
      { kind: "installBiz", module, outcome: "done", installed, message: "" },
      { now: performance.now() },
    );
  }
  want("1");
  expect(facts?.image).toBe("file:///2.js");
  expect(sent).toEqual(["installBiz", "installBiz", "installBiz"]);
});
