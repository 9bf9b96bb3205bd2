// One farlet. The last tests stop it, so they run in order.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { ConfigInput } from "../../../src/index.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import type { Pod } from "../../../src/kube/api/types.ts";
import { boundVolume, claimSpec, newStorage } from "../../support/claims.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { apptainerPath, startRegistry } from "../../support/images.ts";
import { shell, workspace, type Workspace } from "../../support/pods.ts";

const [here, there, sim] = [uniqueName("here"), uniqueName("there"), uniqueName("sim")];
const storage = newStorage();
const spaces: Workspace[] = [];
let registry: Awaited<ReturnType<typeof startRegistry>>;
let image: string;
let config: ConfigInput;
let farlet: FarletProcess;
let local: Workspace;
let plain: Workspace;

const pod = (name: string, spec: object = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name },
  spec: { containers: [shell("true", { image })], restartPolicy: "Never", ...spec },
});
const claim = (name: string, className: string | undefined) => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name },
  spec: claimSpec(className),
});
const create = async (space: Workspace, object: object, ...flags: string[]) =>
  JSON.parse(await space.kubectl(["create", "-f", "-", "-o", "json", ...flags], { input: JSON.stringify(object) }));
const dryRun = (space: Workspace, object: object = pod("dry")) => create(space, object, "--dry-run=server");
const entryOf = async (space: Workspace) => (await dryRun(space)).spec.nodeSelector?.["farlet.io/entry"];
const registration = (node = here) =>
  plain.client.find(resources.mutatingWebhookConfigurations, { name: `farlet-${node}` });

async function labelled(value: string, entry = value) {
  const space = await workspace(cluster, "");
  spaces.push(space);
  await cluster.kubectl(["label", "namespace", space.namespace, `farlet.io/provider=${value}`]);
  // The API server learns of the label and of the registration through watches.
  await eventually(() => entryOf(space)).toBe(entry);
  return space;
}

beforeAll(async () => {
  registry = await startRegistry();
  image = (await registry.push("busybox:1")).reference;
  const providers = [
    { type: "local", node: here, apptainer: await apptainerPath(), taints: ["site=a:NoSchedule", "strict:NoExecute"] },
    { type: "local", node: there, apptainer: await apptainerPath() },
    { type: "simulated", node: sim, count: 3 },
  ];
  config = { admission: true, storage, providers };
  farlet = await new FarletProcess(cluster, config).start();
  [local, plain] = await Promise.all([labelled(here), workspace(cluster, "")]);
});
afterAll(async () => {
  await farlet.dispose();
  await registry.stop();
  for (const space of [plain, ...spaces]) space.close();
});

test("a Deployment with no toleration and no selector runs", async () => {
  await local.kubectl(["create", "deployment", "web", "--image", image, "--", "sleep", "1000"]);
  await local.kubectl(["rollout", "status", "deployment/web"]);
  expect(await local.kubectl(["get", "pods", "-o", "jsonpath={.items[*].spec.nodeName}"])).toBe(here);
  await local.kubectl(["delete", "deployment", "web", "--wait=false"]);
  await local.kubectl(["delete", "pods", "--all", "--grace-period=1"]);
});

test("a claim binds with no pod, and a pod that names its node mounts it", async () => {
  const made = await create(local, claim("early", storage.className));
  expect(made.metadata.annotations["volume.kubernetes.io/selected-node"]).toBe(here);
  await boundVolume(local, "early");
  const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "early" } }];
  const containers = [shell("touch /v/f && ls /v", { image, volumeMounts: [{ name: "v", mountPath: "/v" }] })];
  await create(local, pod("direct", { nodeName: here, volumes, containers }));
  await local.phase("direct", "Succeeded");
  expect(await local.logs("direct")).toBe("f\n");
  await local.kubectl(["delete", "pod", "direct"]);
});

test("a claim's selected node does not hold its pod there", async () => {
  const volumes = [{ name: "v", ephemeral: { volumeClaimTemplate: { spec: claimSpec(undefined) } } }];
  const containers = [shell("touch /v/f", { image, volumeMounts: [{ name: "v", mountPath: "/v" }] })];
  const placement = { nodeSelector: { "farlet.io/entry": there }, tolerations: [{ operator: "Exists" }] };
  await create(local, pod("away", { ...placement, volumes, containers }));
  expect((await local.phase("away", "Succeeded")).spec.nodeName).toBe(there);
  expect(await local.kubectl(["get", "pvc", "away-v", "-o", "jsonpath={.metadata.annotations}"])).toContain(here);
  await local.kubectl(["delete", "pod", "away"]);
});

test("a claim without a class gets ours, and others are left alone", async () => {
  expect((await dryRun(local, claim("c", undefined))).spec.storageClassName).toBe(storage.className);
  for (const className of ["", "other"]) {
    expect((await dryRun(local, claim("c", className))).metadata.annotations).toBeUndefined();
  }
  expect((await dryRun(await labelled(sim), claim("c", undefined))).spec.storageClassName).toBeUndefined();
});

test("the label picks one node, or else the default partition unless the pod chooses", async () => {
  await cluster.kubectl(["label", "node", `${sim}-2`, "slurm.farlet.io/default-partition=true"]);
  const [one, any] = await Promise.all([labelled(`${sim}-1`, sim), labelled(sim)]);
  await eventually(async () => (await dryRun(any)).spec.affinity).toBeDefined();
  const placed = async (space: Workspace, name: string, spec?: object) => {
    await create(space, pod(name, spec));
    return (await space.until(name, ({ spec }: Pod) => spec.nodeName)).spec.nodeName;
  };
  expect(await placed(one, "named")).toBe(`${sim}-1`);
  for (const name of ["a", "b", "c"]) expect(await placed(any, name)).toBe(`${sim}-2`);
  expect(await placed(any, "own", { nodeSelector: { "kubernetes.io/hostname": `${sim}-0` } })).toBe(`${sim}-0`);
});

test("a registration that is changed or deleted is put back", async () => {
  const { webhooks } = (await registration())!;
  const target = ["mutatingwebhookconfiguration", `farlet-${here}`];
  await cluster.kubectl(["patch", ...target, "--type=json", "-p", '[{"op":"remove","path":"/webhooks/0"}]']);
  await eventually(async () => (await registration())?.webhooks).toEqual(webhooks);
  await cluster.kubectl(["delete", ...target, "--wait=false"]);
  await eventually(async () => (await registration())?.webhooks).toEqual(webhooks);
  await eventually(() => entryOf(local)).toBe(here);
});

test("the account may touch its own registration and StorageClass, and no other", async () => {
  const { kubeconfig } = JSON.parse(readFileSync(farlet.file, "utf8"));
  const asFarlet = (args: string[], input?: string) =>
    cluster.kubectl([`--kubeconfig=${kubeconfig}`, ...args], { input });
  const may = (verb: string, target: string) =>
    asFarlet(["auth", "can-i", verb, target, "-A"]).then(
      (answer) => answer.trim(),
      () => "no",
    );
  for (const [kind, own] of [
    ["mutatingwebhookconfigurations", `farlet-${here}`],
    ["storageclasses", storage.className],
  ]) {
    const answers = (verb: string) =>
      Promise.all([`${kind}/${own}`, `${kind}/other`, kind].map((one) => may(verb, one)));
    for (const verb of ["create", "update", "patch", "delete"])
      expect(await answers(verb)).toEqual(["yes", "no", "no"]);
  }
  const other = {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: "other" },
  };
  await expect(asFarlet(["apply", "--server-side", "-f", "-"], JSON.stringify(other))).rejects.toThrow("forbidden");
});

test("an outage blocks only its own namespaces, and a restart changes nothing", async () => {
  const another = await workspace(cluster, "");
  spaces.push(another);
  await cluster.kubectl(["label", "namespace", another.namespace, "farlet.io/provider=of-another-farlet"]);
  const before = await registration();
  await farlet.kill();
  await expect(dryRun(local)).rejects.toThrow('failed calling webhook "pods.farlet.io"');
  for (const space of [plain, another]) {
    expect(await entryOf(space)).toBeUndefined();
    await dryRun(space, claim("c", storage.className));
  }
  await farlet.start();
  expect(await entryOf(local)).toBe(here);
  expect(await registration()).toEqual(before);
});

test("a site that is out of reach does not keep the webhooks from the other entries", async () => {
  await farlet.kill();
  const sshConfig = join(farlet.dir, "ssh_config");
  writeFileSync(sshConfig, "ProxyCommand false\n");
  const away = { type: "local", node: uniqueName("away"), ssh: "away", sshConfig };
  farlet.configure(cluster, { ...config, providers: [...config.providers!, away] });
  await farlet.spawn();
  await eventually(() => entryOf(local)).toBe(here);
  await eventually(() => farlet.log).toContain("cannot reach away over SSH");
});

test("a renamed registration replaces the old, and a start without the key removes it", async () => {
  await farlet.kill();
  const admission = { failurePolicy: "Ignore" } as const;
  farlet.configure(cluster, { ...config, admission, providers: config.providers!.toReversed() });
  await farlet.start();
  expect(await registration(here)).toBeUndefined();
  await farlet.kill();
  await eventually(() => entryOf(local)).toBeUndefined();

  expect(await registration(sim)).toBeDefined();
  farlet.configure(cluster, { ...config, admission: false });
  await farlet.start();
  await eventually(() => registration(sim)).toBeUndefined();
});
