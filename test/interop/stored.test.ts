// What each released version stored must open whole. `RECORD=VERSION` makes a new folder of test/fixtures/ from this one.

import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { hostname, release } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { ownCluster } from "../support/cluster.ts";
import { claimTemplate, collaSetSpace, retention, uids as uidsOf } from "../support/collaset.ts";
import { definitionsEstablished } from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { applyManifests, FarletProcess, runFarlet } from "../support/farlet.ts";
import { apptainerPath, startRegistry } from "../support/images.ts";
import { clientOf } from "../support/pods.ts";
import { processesNaming } from "../support/processes.ts";
import { ownSlurm } from "../support/slurm.ts";

const fixtures = fileURLToPath(new URL("../fixtures", import.meta.url));
const configWith = (binDir: string, apptainer: string) => ({
  kubelet: { ports: "12100-12119" },
  providers: [
    { type: "local", node: "host", runtime: "process" },
    { type: "simulated", node: "sim" },
    { type: "slurm", node: "hpc", workDir: "work", binDir, apptainer, pollInterval: "200ms" },
  ],
  controllers: { collaSet: {} },
});
/** Owners come before what they own. */
const kinds =
  "nodes advertisements tunnelendpoints collasets poddecorations podtransitionrules controllerrevisions resourcecontexts persistentvolumeclaims pods";
const filesIn = (dir: string) =>
  (readdirSync(dir, { recursive: true }) as string[]).filter((path) => lstatSync(join(dir, path)).isFile());

function write(path: string, text: string) {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(path, text);
}

async function stage() {
  const [plane, slurm, apptainer] = await Promise.all([ownCluster({ components: [] }), ownSlurm(), apptainerPath()]);
  const farlet = new FarletProcess(plane, configWith(slurm.binDir, apptainer));
  onTestFinished(() => farlet.dispose().then(() => Promise.all([plane.stop(), slurm.stop()]).then(() => {})));
  await applyManifests(plane, "--crds");
  await definitionsEstablished(plane);
  await plane.kubectl(["create", "serviceaccount", "default"]);
  const json = async (line: string, input?: object) =>
    JSON.parse(await plane.kubectl([...line.split(" "), "-o", "json"], { input: JSON.stringify(input) }));
  const rolledOut = async () =>
    expect(await runFarlet("rollout", "status", "web", "--kubeconfig", plane.kubeconfig)).toMatchObject({ code: 0 });
  return {
    plane,
    slurm,
    apptainer,
    farlet,
    json,
    rolledOut,
    clusterId: (await json("get namespace kube-system")).metadata.uid,
  };
}

if (process.env.RECORD) {
  test("recording", async () => {
    const folder = join(fixtures, process.env.RECORD!);
    expect(existsSync(folder)).toBe(false);
    const { plane, slurm, apptainer, farlet, json, rolledOut, clusterId } = await stage();
    const registry = await startRegistry();
    onTestFinished(() => registry.stop());
    const { reference } = await registry.push("busybox:1");
    await farlet.start();
    const input = readFileSync(join(fixtures, "recorded.yaml"), "utf8").replace("IMAGE", reference);
    await plane.kubectl(["apply", "-f", "-"], { input });
    await plane.kubectl(["wait", "pod/job", "pod/batch", "--for=condition=Ready", "--timeout=120s"]);
    await rolledOut();
    // The jobs end while farlet is down, so only the state folder and the work folder have their results.
    await farlet.kill();
    const pods = join(farlet.stateDir, "providers/host/pods");
    for (const pid of processesNaming("until-killed"))
      if (readFileSync(`/proc/${pid}/comm`, "utf8") === "sh\n") process.kill(pid);
    await eventually(() => processesNaming(pods)).toEqual([]);
    await eventually(() => slurm.run("squeue", "-h")).toBe("");

    const neutral = (text: string) =>
      text
        .replaceAll(`${hostname()}_`, "recorder_")
        .replaceAll(farlet.dir, "/recorded")
        .replaceAll(apptainer, "/usr/bin/apptainer")
        .replaceAll(release(), "6.1.0")
        .replace(/nameserver [\w.:]+/g, "nameserver 192.0.2.1");
    const items = (await Promise.all(kinds.split(" ").map(async (kind) => (await json(`get ${kind}`)).items))).flat();
    for (const { kind, status } of items) if (kind === "Node") status.nodeInfo = {};
    write(
      join(folder, "objects.jsonl"),
      [{ clusterId }, ...items].map((item) => `${neutral(JSON.stringify(item))}\n`).join(""),
    );
    // Keys and programs are not for a repository, and farlet makes these anew.
    const isMadeAnew = /^farlet\.json$|certificate|\.(cjs|sh|env)$|lock\.\d+$|launcher|\/images\/images\//;
    for (const path of filesIn(farlet.dir).filter((one) => !isMadeAnew.test(one)))
      write(join(folder, path), neutral(readFileSync(join(farlet.dir, path), "utf8")));
  });
}

test.for(readdirSync(fixtures).filter((name) => /^\d/.test(name)))(
  "what %s stored is taken up as it was",
  async (version) => {
    const { plane, farlet, json, rolledOut, clusterId } = await stage();
    const [first, ...lines] = readFileSync(join(fixtures, version, "objects.jsonl"), "utf8")
      .trim()
      .split("\n");
    // A cluster gives its own UIDs and a test its own folder, and nothing else is changed.
    const recordedId: string = JSON.parse(first).clusterId;
    const uids = new Map([
      [recordedId, clusterId],
      [recordedId.slice(0, 8), clusterId.slice(0, 8)],
      ["/recorded", farlet.dir],
    ]);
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
    const folder = join(fixtures, version);
    for (const path of filesIn(folder).filter((one) => one !== "objects.jsonl"))
      write(join(farlet.dir, here(path)), here(readFileSync(join(folder, path), "utf8")));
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
    for (const name of ["job", "batch"]) {
      await eventually(
        async () => (await json(`get pod ${name}`)).status.containerStatuses[0].state.terminated?.exitCode,
      ).toBe(7);
      expect(await plane.kubectl(["logs", name])).toBe("once\n");
    }
    expect((await json("-n kube-node-lease get lease host")).spec.holderIdentity).toMatch(/^recorder_/);
    // Its answer to a new generation shows that the controller has been through the set.
    await json('patch collaset web --type=merge -p {"spec":{"historyLimit":7}}');
    await rolledOut();
    expect([await ports(), await made()]).toEqual(before);
    // Its user wrote no retention policy.
    const claims = () => plane.kubectl(["get", "pvc", "-o", "jsonpath={.items[*].metadata.uid} {..deletionTimestamp}"]);
    const kept = await claims();
    await plane.kubectl(["scale", "collaset/web", "--replicas=0"]);
    await rolledOut();
    expect(await claims()).toBe(kept);
  },
);

test("a Delete that an earlier definition of CollaSet filled in deletes no claim, and one that was applied does", async () => {
  const plane = await ownCluster({ components: [] });
  const farlet = new FarletProcess(plane, {
    providers: [{ type: "simulated", node: "sim" }],
    controllers: { collaSet: {} },
  });
  const client = await clientOf(plane);
  onTestFinished(() => farlet.dispose().then(() => (client.close(), plane.stop())));
  await applyManifests(plane, "--crds");
  const spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
  const policy = `${spec}/scaleStrategy/properties/persistentVolumeClaimRetentionPolicy/properties`;
  const earlier = [
    { op: "remove", path: `${spec}/updateStrategy/properties/claimUpgradePolicy` },
    ...["whenScaled", "whenDeleted"].map((when) => ({ op: "add", path: `${policy}/${when}/default`, value: "Delete" })),
  ];
  await plane.kubectl(["patch", "crd/collasets.apps.kusionstack.io", "--type=json", "-p", JSON.stringify(earlier)]);
  await definitionsEstablished(plane);
  const space = await collaSetSpace(
    client,
    { template: { spec: { nodeName: "sim", automountServiceAccountToken: false } } },
    AbortSignal.abort(),
  );
  const store = (verb: string, name: string, written: object) => {
    const metadata = { name, namespace: space.namespace };
    const set = { apiVersion: "apps.kusionstack.io/v1alpha1", kind: "CollaSet", metadata };
    const input = JSON.stringify({
      ...set,
      spec: space.specOf(name, { replicas: 3 }, claimTemplate(), retention(written)),
    });
    const line = [...verb.split(" "), "-f", "-"];
    return plane
      .kubectl([...line, "-o", "jsonpath={.spec..whenScaled}", "--dry-run=server"], { input })
      .then(async (stored) => (stored === "Delete" ? plane.kubectl(line, { input }) : undefined));
  };
  // The API server takes a moment to serve a definition that has changed.
  await eventually(() => store("apply", "applied", { whenDeleted: "Retain" })).toBeDefined();
  await store("create", "created", { whenDeleted: "Retain" });
  await store("apply", "asked", { whenScaled: "Delete" });
  await store("apply --server-side", "served", { whenDeleted: "Retain" });
  await store("apply --server-side", "served-asked", { whenScaled: "Delete" });
  await farlet.start();
  const sets = ["applied", "created", "asked", "served", "served-asked"].map(space.handle);
  const pods = await Promise.all(sets.map((set) => set.settled()));
  const claimsAt = (replicas: number, these = sets) =>
    Promise.all(
      these.map(async (set) => {
        await set.edit({ replicas });
        await set.settled({ replicas });
        return (await set.claims()).filter(({ metadata }) => !metadata.deletionTimestamp).length;
      }),
    );
  expect(await claimsAt(2)).toEqual([3, 3, 3, 3, 3]);
  await eventually(space.events).toContain("DefinitionOutdated");

  await farlet.kill();
  await store("create", "unseen", { whenDeleted: "Retain" });
  await store("apply --server-side", "unseen-served", { whenDeleted: "Retain" });
  await plane.kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], {
    input: (await runFarlet("manifests", "--crds")).stdout,
  });
  await eventually(sets[0].get).toHaveProperty("spec.updateStrategy.claimUpgradePolicy");
  await store("create", "new", { whenScaled: "Delete" });
  await store("apply --server-side", "new-served", { whenScaled: "Delete" });
  await farlet.start();
  const later = ["unseen", "unseen-served", "new", "new-served"].map(space.handle);
  await Promise.all(later.map((set) => set.settled()));
  expect(await claimsAt(1, later)).toEqual([3, 3, 1, 1]);
  expect(await claimsAt(1)).toEqual([3, 3, 2, 3, 2]);
  await eventually(space.events).toContain("RetentionPolicyReset");
  for (const [index, set] of sets.entries()) expect(uidsOf(pods[index])).toContain((await set.pods())[0].metadata.uid);
  await sets[1].edit(retention({ whenScaled: "Delete" }));
  expect(await claimsAt(0)).toEqual([3, 2, 1, 3, 1]);
  await store("replace", "applied", { whenScaled: "Delete" });
  await sets[0].settled({ replicas: 3 });
  expect(await claimsAt(1, [sets[0]])).toEqual([1]);
});
