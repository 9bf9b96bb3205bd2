import { expect, onTestFinished, test, vi } from "vitest";
import type { Pod } from "../../../src/kube/api/types.ts";
import { BaseModules } from "../../../src/providers/modules/base-modules.ts";
import { newClaim } from "../../../src/providers/modules/claim.ts";
import { Ledger } from "../../../src/providers/modules/ledger.ts";
import { Owners } from "../../../src/providers/modules/owners.ts";
import type { ContainerFacts, OperationReport } from "../../../src/sdk/provider.ts";

function emptyBase(isNodeBase: boolean, nameKeptMs = 0) {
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
    nameKeptMs,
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

function javaClaim(uid: string, namespace: string) {
  const request = { bizName: "a", bizVersion: "1", bizUrl: `file:///${namespace}.jar` };
  const container = { name: "a", env: [{ name: "BIZ_VERSION", value: "1" }] };
  return newClaim({ metadata: { uid, namespace } } as Pod, container, request, undefined);
}
const javaModule = { bizName: "a", bizVersion: "1", state: "ACTIVATED" };
const answer = (modules: BaseModules, report: Partial<OperationReport>) =>
  modules.takeOperation(
    { kind: "installBiz", module: javaModule, outcome: "done", message: "", ...report },
    { now: performance.now() },
  );

test("a name stays its namespace's between two pods of a rollout, and comes free after that", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { modules } = emptyBase(false, 30_000);
  const rival = javaClaim("rival", "t2");
  for (const uid of ["old", "new"]) {
    const claim = javaClaim(uid, "t1");
    modules.claim(uid, [claim]);
    modules.claim("rival", [rival]);
    answer(modules, { installed: javaModule });
    expect(claim.facts?.state.running).toBeDefined();
    const released = modules.release(uid, [claim], true, new AbortController().signal);
    await vi.advanceTimersByTimeAsync(1);
    answer(modules, { kind: "uninstallBiz" });
    await released;
    await vi.advanceTimersByTimeAsync(29_000);
    expect([rival.facts?.state.waiting?.reason, rival.attempts]).toEqual(["NameTaken", 0]);
  }
  await vi.advanceTimersByTimeAsync(2000);
  expect(rival.attempts).toBe(1);
});

test("an install that once ran out of memory makes no later end an OOMKilled", () => {
  const { modules, seen } = emptyBase(false);
  modules.claim("u", [javaClaim("u", "t1")]);
  answer(modules, { outcome: "failed", end: { exitCode: 137, reason: "OOMKilled", message: "Metaspace" } });
  expect(seen.facts?.lastState?.terminated?.reason).toBe("OOMKilled");
  answer(modules, { installed: javaModule });
  modules.takeList([{ ...javaModule, state: "BROKEN" }], { now: performance.now() });
  modules.reconcile();
  expect(seen.facts?.lastState?.terminated?.reason).toBe("Error");
});

test("a module that ran before its probes entered its version serves on while its base takes no install", () => {
  const { modules, seen } = emptyBase(true);
  const old = { bizName: "a", bizVersion: `0+${"1".repeat(12)}`, state: "ACTIVATED" };
  const module = {
    bizName: "a",
    bizVersion: `0+${"2".repeat(12)}`,
    bizUrl: "file:///a.js",
    installStrategy: "swap",
  } as const;
  const facts = { state: { running: {} }, image: module.bizUrl, containerID: `module://a:${old.bizVersion}` };
  modules.takeList([old], { now: performance.now() });
  modules.claim("u", [newClaim({ metadata: { uid: "u" } } as Pod, { name: "a" }, module, facts)]);
  answer(modules, { module, outcome: "failed" });
  expect([seen.facts, seen.sent]).toEqual([facts, ["installBiz"]]);
});
