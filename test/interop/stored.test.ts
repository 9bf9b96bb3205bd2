// What each released version stored must open whole. `RECORD=VERSION` makes a new folder of test/fixtures/ from this one.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { ownCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { applyManifests, FarletProcess, runFarlet } from "../support/farlet.ts";
import { processesNaming } from "../support/processes.ts";

const fixtures = fileURLToPath(new URL("../fixtures", import.meta.url));
const config = {
  kubelet: { ports: "12100-12119" },
  providers: [
    { type: "local", node: "host", runtime: "process" },
    { type: "simulated", node: "sim" },
  ],
  controllers: { collaSet: {} },
};
/** Owners come before what they own. */
const kinds =
  "nodes advertisements tunnelendpoints collasets poddecorations podtransitionrules controllerrevisions resourcecontexts persistentvolumeclaims pods";
const filesIn = (dir: string) =>
  (readdirSync(dir, { recursive: true }) as string[]).filter((path) => statSync(join(dir, path)).isFile());

function write(path: string, text: string) {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(path, text);
}

async function stage() {
  const plane = await ownCluster({ components: [] });
  const farlet = new FarletProcess(plane, config);
  onTestFinished(() => farlet.dispose().then(() => plane.stop()));
  await applyManifests(plane, "--crds");
  await plane.kubectl(["wait", "crd", "--all", "--for=condition=Established"]);
  await plane.kubectl(["create", "serviceaccount", "default"]);
  const json = async (line: string, input?: object) =>
    JSON.parse(await plane.kubectl([...line.split(" "), "-o", "json"], { input: JSON.stringify(input) }));
  const rolledOut = async () =>
    expect(await runFarlet("rollout", "status", "web", "--kubeconfig", plane.kubeconfig)).toMatchObject({ code: 0 });
  return { plane, farlet, json, rolledOut, clusterId: (await json("get namespace kube-system")).metadata.uid };
}

if (process.env.RECORD) {
  test("recording", async () => {
    const folder = join(fixtures, process.env.RECORD!);
    expect(existsSync(folder)).toBe(false);
    const { plane, farlet, json, rolledOut, clusterId } = await stage();
    await farlet.start();
    await plane.kubectl(["apply", "-f", join(fixtures, "recorded.yaml")]);
    await plane.kubectl(["wait", "pod/job", "--for=condition=Ready"]);
    await rolledOut();
    // The job ends while farlet is down, so only the state folder has its result.
    await farlet.kill();
    const pods = join(farlet.stateDir, "providers/host/pods");
    for (const pid of processesNaming("until-killed"))
      if (readFileSync(`/proc/${pid}/comm`, "utf8") === "sh\n") process.kill(pid);
    await eventually(() => processesNaming(pods)).toEqual([]);

    const neutral = (text: string) =>
      text.replaceAll(`${hostname()}_`, "recorder_").replaceAll(farlet.dir, "/recorded");
    const items = (await Promise.all(kinds.split(" ").map(async (kind) => (await json(`get ${kind}`)).items))).flat();
    for (const { kind, status } of items) if (kind === "Node") status.nodeInfo = {};
    write(
      join(folder, "objects.jsonl"),
      [{ clusterId }, ...items].map((item) => `${neutral(JSON.stringify(item))}\n`).join(""),
    );
    // Keys are not for a repository, and farlet makes these anew.
    for (const path of filesIn(farlet.stateDir).filter((one) => !/certificate|\.cjs$|lock\.\d+$|launcher/.test(one)))
      write(join(folder, "state", path), neutral(readFileSync(join(farlet.stateDir, path), "utf8")));
  });
}

test.for(readdirSync(fixtures).filter((name) => /^\d/.test(name)))(
  "what %s stored is taken up as it was",
  async (version) => {
    const { plane, farlet, json, rolledOut, clusterId } = await stage();
    const [first, ...lines] = readFileSync(join(fixtures, version, "objects.jsonl"), "utf8")
      .trim()
      .split("\n");
    // A cluster gives its own UIDs, and nothing else is changed.
    const uids = new Map([[JSON.parse(first).clusterId, clusterId]]);
    const here = (text: string) => [...uids].reduce((changed, [old, now]) => changed.replaceAll(old, now), text);
    for (const line of lines) {
      const {
        metadata: { uid, resourceVersion: _, ...metadata },
        status,
        ...rest
      } = JSON.parse(here(line));
      const made = await json("create --validate=strict -f -", { ...rest, metadata });
      uids.set(uid, made.metadata.uid);
      if (status)
        await json("replace --validate=strict --subresource=status -f -", {
          ...made,
          status: JSON.parse(here(JSON.stringify(status))),
        });
    }
    const state = join(fixtures, version, "state");
    for (const path of filesIn(state))
      write(join(farlet.stateDir, here(path)), here(readFileSync(join(state, path), "utf8")));
    const ports = () => plane.kubectl(["get", "nodes", "-o", "jsonpath={..kubeletEndpoint.Port}"]);
    const made = () =>
      plane.kubectl([
        "get",
        "pods,pvc,controllerrevisions",
        "-o",
        "jsonpath={.items[*].metadata.uid} {..restartCount}",
      ]);
    const before = [await ports(), await made()];

    await farlet.start();
    await eventually(
      async () => (await json("get pod job")).status.containerStatuses[0].state.terminated?.exitCode,
    ).toBe(7);
    expect(await plane.kubectl(["logs", "job"])).toBe("once\n");
    expect((await json("-n kube-node-lease get lease host")).spec.holderIdentity).toMatch(/^recorder_/);
    // Its answer to a new generation shows that the controller has been through the set.
    await json('patch collaset web --type=merge -p {"spec":{"historyLimit":7}}');
    await rolledOut();
    expect([await ports(), await made()]).toEqual(before);
  },
);
