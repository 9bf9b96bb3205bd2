// Pods on their host's network, on a Slurm whose two hosts are this machine.

import { afterEach, expect, test } from "vitest";
import { cluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { apiFromPod, quick } from "../../support/host-network.ts";
import { firstContainer } from "../../support/pods.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const node = useSlurmNode({
  slurm: { hosts: [{ name: "n1" }, { name: "n2" }], partitions: [{ name: "main" }] },
  provider: { network: "host" },
});

function run(name: string, containerPort: number, flags = "", protocol = "TCP") {
  const containers = [node.shell("trap exit TERM; sleep 600 & wait", { ports: [{ containerPort, protocol }] })];
  return node.run(name, "", `--mem=10 ${flags}`, { ...quick, containers });
}
const hostOf = async (name: string) =>
  `${(await node.pods.ready(name)).metadata.annotations?.["slurm.farlet.io/host"]}`;
const whyWaits = async (name: string) => {
  const { reason, message } = firstContainer(await node.pods.get(name))?.state?.waiting ?? {};
  return `${reason}: ${message}`;
};
const remove = (name: string) => node.pods.kubectl(["delete", "pod", name]);

afterEach(() => node.pods.kubectl(["delete", "pods", "--all"]));

test("pods that come together get a host each, and one more waits for a host and says why", async () => {
  const names = ["a", "b", "c"];
  await Promise.all(names.map((name) => run(name, 7000)));
  const waiting = async () => {
    const why = await Promise.all(names.map(whyWaits));
    return names.filter((_, index) => /7000\/TCP.* other pods have such a port on n1,n2/.test(why[index]));
  };
  let held: string[] = [];
  await eventually(async () => (held = await waiting())).toHaveLength(1);
  const [extra] = held;
  const [first, second] = names.filter((name) => name !== extra);
  const hosts = [await hostOf(first), await hostOf(second)];
  expect(hosts.toSorted()).toEqual(["n1", "n2"]);

  await run("udp", 7000, "", "UDP");
  await node.pods.ready("udp");
  await remove(second);
  expect(await hostOf(extra)).toBe(hosts[1]);
});

test("a pod that can have only its rival's host waits for that", async () => {
  await run("old", 7001, "--nodelist=n1");
  await node.pods.ready("old");
  await run("new", 7001, "--nodelist=n1");
  await eventually(() => whyWaits("new")).toMatch(/7001\/TCP.* other pods have such a port on n1/);
  await remove("old");
  expect(await hostOf("new")).toBe("n1");
});

test("a queued job gets back the host that its rival has left, also after a restart of farlet", async () => {
  const blocker = await node.slurm.submit("sleep 600", "--nodelist=n2", "--exclusive");
  await eventually(() => node.slurm.stateOf(blocker)).toBe("RUNNING");
  await run("first", 7002);
  expect(await hostOf("first")).toBe("n1");
  for (const [leaving, next] of [
    ["first", "second"],
    ["second", "third"],
  ]) {
    await run(next, 7002);
    await eventually(() => whyWaits(next)).toMatch(/^SlurmPending: .* other pods have such a port on n1/);
    if (next === "third") await node.farlet.kill().then(node.start);
    await remove(leaving);
    expect(await hostOf(next)).toBe("n1");
  }
  await node.slurm.run("scancel", blocker);
});

test("rivals that wait in the queue do not hold each other up, nor run on one host when they start at once", async () => {
  const blocker = await node.slurm.submit("sleep 600", "--nodes=2", "--exclusive");
  await eventually(() => node.slurm.stateOf(blocker)).toBe("RUNNING");
  await Promise.all(["x", "y"].map((name) => run(name, 7003)));
  const jobs = await Promise.all(["x", "y"].map(node.jobOf));
  for (const id of jobs) await node.slurm.run("scontrol", "update", `JobId=${id}`, "ReqNodeList=n1");
  await node.slurm.run("scancel", blocker);
  expect([await hostOf("x"), await hostOf("y")].toSorted()).toEqual(["n1", "n2"]);
  const events = async () => (await Promise.all(["x", "y"].map((name) => node.pods.events(name)))).flat();
  await eventually(async () => (await events()).filter(({ reason }) => reason === "Submitted")).toHaveLength(3);
});

test("a job whose host reaches the API server calls it directly", async () => {
  const direct = new RegExp(`^tcp://${new URL(cluster.server).host}\n.*"APIVersions"`, "s");
  expect(await apiFromPod(node, "direct")).toMatch(direct);
});
