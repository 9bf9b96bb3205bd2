import { expect, test } from "vitest";
import { untilAborted } from "../../../src/async/abort.ts";
import { runElection, type Term } from "../../../src/kube/runtime/leader.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { admin, clientWith, newNamespace, tcpRelay } from "./support.ts";

const namespace = await newNamespace();

function candidate(name: string, identity: string, durationMs: number, story: string[], client = admin) {
  const stop = new AbortController();
  const terms: Term[] = [];
  async function lead(term: Term) {
    terms.push(term);
    story.push(`${identity} leads`);
    await untilAborted(term.signal);
    story.push(`${identity} stops`);
  }
  const state = { standsBy: false };
  const onStandby = () => void (state.standsBy = true);
  const done = runElection(client, {
    namespace,
    name,
    identity,
    durationMs,
    log: silentLogger,
    signal: stop.signal,
    lead,
    onStandby,
  });
  return { terms, state, stop: () => (stop.abort(), done) };
}

test("a leader that stops hands over without a wait for its Lease", async () => {
  const story: string[] = [];
  const a = candidate("stop", "a", 3_600_000, story);
  await expect.poll(() => story).toEqual(["a leads"]);
  const b = candidate("stop", "b", 3_600_000, story);
  await expect.poll(() => b.state.standsBy).toBe(true);
  await a.stop();
  await expect.poll(() => story).toEqual(["a leads", "a stops", "b leads"]);
  await b.stop();
});

test("a leader that is cut off stops before another leads", async () => {
  const [story, relay] = [[] as string[], await tcpRelay()];
  const a = candidate("cut", "a", 4000, story, await clientWith(relay));
  await expect.poll(() => story).toContain("a leads");
  relay.down();
  const b = candidate("cut", "b", 3_600_000, story);
  await expect.poll(() => story).toContain("b leads");
  expect(story.slice(-2)).toEqual(["a stops", "b leads"]);
  await Promise.all([a.stop(), b.stop()]);
});

test("after a pause, a term is over before any timer has run", async () => {
  const a = candidate("pause", "a", 1000, []);
  await expect.poll(() => a.terms.at(-1)?.holds()).toBe(true);
  const term = a.terms.at(-1)!;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 750);
  expect([term.holds(), term.signal.aborted]).toEqual([false, true]);
  await expect.poll(() => a.terms.at(-1)?.holds()).toBe(true);
  await a.stop();
});
