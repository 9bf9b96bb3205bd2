// Three replicas share 300 bases, with the default Lease, while one is paused, one is killed and one stops.

import { expect, test } from "vitest";
import { eventually } from "../test/support/eventually.ts";
import { moduleReplicas } from "../test/support/module-replicas.ts";

const bases = Number(process.env.BASES ?? 300);
const leaseSeconds = 40;

test("replicas", async ({ onTestFinished }) => {
  const group = await moduleReplicas(`${leaseSeconds}s`);
  onTestFinished(group.stop);
  const { replicas } = group;
  const isEven = (loads: number[]) =>
    loads.every((load) => Math.abs(load - bases / loads.length) <= (0.2 * bases) / loads.length);
  const isWhole = (loads: number[]) => loads.reduce((sum, load) => sum + load) === bases;
  async function measure(what: string, act: () => unknown, isDone: (loads: number[]) => boolean) {
    const startedAt = performance.now();
    await act();
    await eventually(() => group.loads().then((loads) => isWhole(loads) && isDone(loads)), 300_000, 100).toBe(true);
    const seconds = (performance.now() - startedAt) / 1000;
    console.log(`${what}: ${(await group.loads()).join(", ")} after ${seconds.toFixed(1)} s`);
    return seconds;
  }

  await Promise.all(replicas.map((replica) => replica.start()));
  const urls = [group.broker.url, replicas[0].url];
  const addBases = () =>
    Promise.all(
      Array.from({ length: 10 }, async (_, lane) => {
        for (let i = lane; i < bases; i += 10) await group.addBase(urls[i % 2]);
      }),
    );
  await measure("half the bases come by MQTT, and half by HTTP to the first replica", addBases, isEven);
  await measure(
    "the first is paused",
    () => replicas[0].child!.kill("SIGSTOP"),
    ([first]) => first === 0,
  );
  await measure("it wakes", () => replicas[0].child!.kill("SIGCONT"), isEven);
  expect(
    await measure(
      "the second is killed",
      () => replicas[1].kill(),
      ([, second]) => second === 0,
    ),
  ).toBeLessThan(leaseSeconds);
  await measure(
    "the third stops",
    () => void replicas[2].kill("SIGTERM"),
    ([first]) => first === bases,
  );

  const lists = group.bases.map((base) => base.lists);
  await eventually(() => group.bases.every((base, i) => base.lists > lists[i])).toBe(true);
  const commands = group.bases.flatMap((base) => base.commands).length;
  console.log(`${commands} installs and uninstalls for ${bases} modules`);
  expect(commands).toBe(bases);
});
