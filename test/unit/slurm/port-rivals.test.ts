import { expect, onTestFinished, test } from "vitest";
import { PortRivals } from "../../../src/providers/slurm/port-rivals.ts";
import { PodRefusedError } from "../../../src/sdk/provider.ts";
import { eventually } from "../../support/eventually.ts";

const spec = { containers: [{ kind: "regular", ports: [{ containerPort: 80 }] }] };

/** Pods with one port, which try again only when woken. Slurm places a job on the next of `hosts`, or does as `then` says. */
function rivalsOn(count: number, hosts: string[], then: "refuses" | "queues") {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const seen = { tries: 0, calls: 0, looks: 0 };
  const pods = Array.from({ length: count }, () => {
    const allocation = { wasTried: false, submittedAt: -Infinity, job: undefined as object | undefined };
    const sbatch = async () => {
      seen.calls++;
      const host = hosts.shift();
      if (!host && then === "refuses") throw new PodRefusedError("Requested node configuration is not available");
      const job = { state: host ? "RUNNING" : "PENDING", hosts: host ?? "", reason: host ? "" : "Priority" };
      Object.assign(allocation, { wasTried: true, submittedAt: performance.now(), job });
    };
    const pod = {
      supervisor: { spec },
      allocation,
      over: false,
      why: "",
      resync() {
        seen.tries++;
        pod.why = "";
        rivals.submit(pod as never, new Map(), sbatch).catch((error: Error) => (pod.why = error.message));
      },
    };
    return pod;
  });
  const rivals = new PortRivals({ context: { signal: stop.signal } } as never, () => (seen.looks++, pods as never));
  for (const pod of pods) pod.resync();
  const refused = () => pods.filter(({ why }) => why.includes("no other host fits")).length;
  return { pods, seen, refused };
}

test("thousands of rivals are woken one for each host, and one refusal of sbatch stands for all", async () => {
  const [count, hosts] = [2000, ["a", "b"]];
  const { pods, seen, refused } = rivalsOn(count, hosts, "refuses");
  await eventually(refused).toBe(count - 2);
  expect(seen).toMatchObject({ calls: 3, tries: 2 * count - 1 });
  expect(seen.looks).toBeLessThan(count / 2);

  hosts.push("a");
  pods[0].over = true;
  await eventually(() => [seen.calls, refused()]).toEqual([5, count - 3]);
  expect(seen.tries).toBe(2 * count + 1);
});

test("rivals follow a job like theirs into the queue together, once that has waited there for long", async () => {
  const count = 400;
  const { pods, seen } = rivalsOn(count, [], "queues");
  await eventually(() => seen.calls).toBeGreaterThan(1);
  expect(seen.tries - count, "woken one at a time").toBe(seen.calls - 1);
  pods[0].allocation.submittedAt -= 30_000;
  await eventually(() => seen.calls).toBe(count);
  expect(seen.tries).toBe(2 * count - 1);
});
