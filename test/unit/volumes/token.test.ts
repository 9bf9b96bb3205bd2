import { expect, onTestFinished, test } from "vitest";
import type { Pod, TokenRequest } from "../../../src/kube/api/types.ts";
import type { KubeClient } from "../../../src/kube/client/client.ts";
import { BoundToken, type TokenSpec } from "../../../src/kubelet/pod/resolve/bound-token.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

const pod = { metadata: { namespace: "n", name: "p", uid: "u" }, spec: { containers: [] } } as Pod;
const settle = () => new Promise(setImmediate);

/** Hours pass in no time, with an issuer that can fail or grant less. */
function issue(wanted: TokenSpec, { startsAt = 0, mostSeconds = Infinity, down = false } = {}) {
  const world = { down, changes: 0, askedAt: [] as number[] };
  let now = startsAt * 1000;
  let sleeper: { until: number; wake: () => void } | undefined;
  const create = async (_: unknown, { spec }: TokenRequest) => {
    world.askedAt.push(now / 1000);
    if (world.down) throw new Error("no answer");
    const expirationSeconds = Math.min(spec.expirationSeconds!, mostSeconds);
    return { spec: { expirationSeconds }, status: { token: `from ${now / 1000}` } };
  };
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const token = new BoundToken(pod, wanted, {
    client: { create } as unknown as KubeClient,
    log: silentLogger,
    clock: { now: () => now, sleep: (ms) => new Promise((wake) => (sleeper = { until: now + ms, wake })) },
    signal: stop.signal,
    changed: () => world.changes++,
  });
  async function runUntil(seconds: number) {
    for (await settle(); sleeper && sleeper.until <= seconds * 1000; await settle()) {
      const { until, wake } = sleeper;
      [now, sleeper] = [until, undefined];
      wake();
    }
    now = seconds * 1000;
  }
  return { world, token, stop, runUntil, text: async () => (await token.value()).text };
}

test.for([
  ["four fifths of its life", 1000, Infinity, 800],
  ["four fifths of what was granted", 100_000, 1000, 800],
  ["a day at most", 1_000_000, Infinity, 86_400],
] as const)("a token is renewed after %s, until its pod ends", async ([, expirationSeconds, mostSeconds, period]) => {
  const { world, runUntil, text, stop } = issue({ expirationSeconds }, { mostSeconds });
  await runUntil(2 * period);
  expect([await text(), world.changes]).toEqual([`from ${2 * period}`, 2]);
  stop.abort();
  await runUntil(4 * period);
  expect(world.askedAt).toEqual([0, period, 2 * period]);
});

test("a token that cannot be renewed serves until it expires, and the pod hears of that and of the recovery", async () => {
  const { world, runUntil, text } = issue({ expirationSeconds: 1000 });
  world.down = true;
  await runUntil(999);
  expect([await text(), world.changes]).toEqual(["from 0", 0]);
  await runUntil(2000);
  await expect(text()).rejects.toThrow("failed to fetch token: no answer");
  expect(world.changes).toBe(1);
  world.down = false;
  await runUntil(2060);
  expect([await text(), world.changes]).toEqual([`from ${world.askedAt.at(-1)}`, 2]);
});

const previous = { text: "kept", grant: { audience: "", requestedAt: 100_000, expiresAt: 1_100_000 } };

test("after a restart the pod's token serves until its renewal is due", async () => {
  const { world, runUntil, text } = issue({ previous }, { startsAt: 500 });
  expect(await text()).toBe("kept");
  await runUntil(1000);
  expect(world.askedAt).toEqual([900]);
});

test.for([
  ["is due", {}, { startsAt: 950 }, "from 950"],
  ["is due and cannot be renewed", {}, { startsAt: 950, down: true }, "kept"],
  ["is from the future", {}, { startsAt: 50 }, "from 50"],
  ["has another audience", { audience: "vault" }, { startsAt: 500 }, "from 500"],
] as const)("after a restart with a token that %s", async ([, wanted, options, expected]) => {
  expect(await issue({ ...wanted, previous }, options).text()).toBe(expected);
});
