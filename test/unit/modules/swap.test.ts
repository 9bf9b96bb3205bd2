import { expect, onTestFinished, test } from "vitest";
import type { Pod } from "../../../src/kube/types.ts";
import type { ContainerFacts } from "../../../src/provider.ts";
import { BaseModules } from "../../../src/providers/modules/base-modules.ts";
import { newClaim } from "../../../src/providers/modules/claim.ts";
import { Ledger } from "../../../src/providers/modules/ledger.ts";
import { Owners } from "../../../src/providers/modules/owners.ts";

function emptyBase(isNodeBase: boolean) {
  const life = new AbortController();
  onTestFinished(() => life.abort());
  const sent: string[] = [];
  const seen = { sent, facts: undefined as ContainerFacts | undefined };
  const owners = new Owners({ ownsBase: false, isNodeBase: () => isNodeBase, takeBaseline: () => [], leftAlone() {} });
  owners.kept = { ledger: new Ledger([], 0), store: () => true };
  const modules = new BaseModules({
    async send({ name }) {
      if (name !== "queryAllBiz") sent.push(name);
    },
    isReachable: () => true,
    report: (_uid, containers) => (seen.facts = containers?.a),
    event: () => {},
    record: () => {},
    address: () => undefined,
    owners,
    installDueAt: () => 0,
    orphanDueAt: () => Infinity,
    replyMs: 10_000,
    signal: life.signal,
  });
  modules.takeList([], { now: performance.now() });
  return { modules, seen };
}

test("a swap back, before any list has come, does not find the version that the base has dropped", () => {
  const { modules, seen } = emptyBase(true);
  function want(file: string) {
    const bizVersion = `0+${file.repeat(12)}`;
    const request = { bizName: "a", bizVersion, bizUrl: `file:///${file}.js`, installStrategy: "swap" } as const;
    modules.claim("u", [newClaim({ metadata: { uid: "u" } } as Pod, { name: "a" }, request, seen.facts)]);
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
  expect(seen.facts?.image).toBe("file:///2.js");
  expect(seen.sent).toEqual(["installBiz", "installBiz", "installBiz"]);
});

test("a jar with another version is a mismatch and is uninstalled, also when a list shows it before the answer", () => {
  const { modules, seen } = emptyBase(false);
  const module = { bizName: "a", bizVersion: "1", bizUrl: "file:///2.jar" };
  const container = { name: "a", env: [{ name: "BIZ_VERSION", value: "1" }] };
  modules.claim("u", [newClaim({ metadata: { uid: "u", namespace: "t1" } } as Pod, container, module, undefined)]);
  const installed = { bizName: "a", bizVersion: "2", state: "ACTIVATED" };
  modules.takeList([{ ...installed, state: "RESOLVED" }], { now: performance.now() });
  expect(seen.facts?.state.waiting?.reason).toBe("ContainerCreating");
  modules.takeOperation(
    { kind: "installBiz", module, outcome: "done", installed, message: "" },
    { now: performance.now() },
  );
  expect(seen.facts?.state.waiting?.reason).toBe("ManifestMismatch");
  expect(seen.sent).toEqual(["installBiz", "uninstallBiz"]);
});
