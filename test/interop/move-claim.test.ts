// `farlet move-claim` between two clusters that each have a real kubelet, and no network between them.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { moveLabelOf } from "../../src/cli/move-claim/record.ts";
import * as resources from "../../src/kube/api/resources.ts";
import { temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { farletCommand, FarletProcess } from "../support/farlet.ts";
import { apptainerPath, startRegistry, withLibraries } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { type KubeletCluster, startKubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { peer, type Peering } from "../support/peering.ts";
import { condition, shell } from "../support/pods.ts";
import { nodeIs } from "../support/remote-node.ts";

const { persistentVolumeClaims: claims, persistentVolumes: volumes } = resources;
const missing = missingForKubelet();
const cleanups: (() => unknown)[] = [];
let [home, remote]: KubeletCluster[] = [];
let west: Peering;
let [image, busybox, lossy] = ["", "", ""];

beforeEach((context) => needs(context, missing));
beforeAll(async () => {
  if (missing) return;
  const kept = <T extends { stop(): Promise<void> }>(part: T) => (cleanups.unshift(() => part.stop()), part);
  const registry = kept(await startRegistry());
  // The host's own, as in the default image.
  const programs = Object.entries({ sh: "dash", tar: "tar", sha256sum: "sha256sum", sync: "sync", stat: "stat" });
  const files = Object.assign({}, ...programs.map(([name, host]) => withLibraries(`/bin/${name}`, `/usr/bin/${host}`)));
  // As on a file system that gives every file one owner.
  const squashing = {
    content: '#!/bin/sh\n/bin/tar "$@" && case "$*" in *--extract*) chown -R 9 /volume;; esac\n',
    mode: 0o755,
  };
  image = (await registry.push("tools:1", { files })).reference;
  lossy = (
    await registry.push("tools:lossy", {
      files: { ...files, "/lossy/tar": squashing },
      config: { Env: ["PATH=/lossy:/bin"] },
    })
  ).reference;
  busybox = (await registry.push("busybox:1")).reference;
  home = kept(await startKubeletCluster(registry, ["near"]));
  remote = kept(await startKubeletCluster(registry, ["far"]));
  west = kept(await peer(remote, {}, home, { admission: true }));
  await nodeIs(west, "KubeletReady");
});
afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

const kubectl = (line: string) => west.pods.kubectl(line.split(" "));
const getClaim = (name: string) => west.pods.client.get(claims, { namespace: west.pods.namespace, name });
const claimSpec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };

function startMove(name: string, to: string, flags: string[] = [], killAfter?: number) {
  const program = killAfter
    ? [join(import.meta.dirname, "../support/killed-move.js"), `${killAfter}`]
    : [farletCommand];
  const where = ["-c", west.farlet.file, "--kubeconfig", home.kubeconfig, "-n", west.pods.namespace];
  const args = [...program, "move-claim", name, "--to", to, ...where, "--image", image, ...flags];
  const child = spawn(process.execPath, args);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const ended = once(child, "close").then(([code, signal]) => ({ code: code ?? signal, output }));
  return { child, ended, output: () => output };
}
const move = (...args: Parameters<typeof startMove>) => startMove(...args).ended;
const says = (code: number, text: string) => ({ code, output: expect.stringContaining(text) });

/** The folder of the host that has the claim's data, in either cluster. */
async function folderOf(name: string) {
  const { metadata, spec } = await west.pods.client.get(volumes, { name: (await getClaim(name)).spec!.volumeName! });
  const folder = spec!.hostPath ?? spec!.local;
  if (folder) return folder.path;
  const namespace = metadata!.annotations!["cluster.farlet.io/made-in"];
  const there = await west.client.get(claims, { namespace, name: metadata!.name! });
  return (await west.client.get(volumes, { name: there.spec!.volumeName! })).spec!.hostPath!.path;
}

/** A claim at home with one file, which holds its name. */
async function filledClaim(name: string) {
  await west.pods.client.create(claims, {
    metadata: { namespace: west.pods.namespace, name },
    spec: { ...claimSpec, storageClassName: "standard" },
  });
  await eventually(async () => (await getClaim(name)).status?.phase).toBe("Bound");
  writeFileSync(join(await folderOf(name), "file"), name);
}
const contentOf = async (name: string) => readFileSync(join(await folderOf(name), "file"), "utf8");

/** Each claim has one volume with its usual policy, and nothing of a move is left in either cluster. */
async function isTidy() {
  const column = (cluster: KubeletCluster, what: string, field: string) =>
    cluster
      .kubectl(["get", what, "-A", "-o", `jsonpath={.items[*].${field}}`])
      .then((text) => text.split(" ").filter(Boolean).sort());
  for (const cluster of [home, remote]) {
    await eventually(() => cluster.kubectl(["get", "pods,pvc,leases", "-A", "-o", "name"])).not.toContain(
      "farlet-move",
    );
    await eventually(
      async () =>
        (await column(cluster, "pv", "metadata.name")).join() ===
        (await column(cluster, "pvc", "spec.volumeName")).join(),
    ).toBe(true);
    expect(await cluster.kubectl(["get", "pv,pvc", "-A", "-o", "json"])).not.toMatch(
      /cluster\.farlet\.io\/move"|"Retain"/,
    );
  }
  const behind = (await column(home, "pv", "spec.csi.volumeHandle")).join();
  await eventually(async () => (await column(remote, "pvc", "metadata.name")).join()).toBe(behind);
}

const fill = `cd /data; mkdir -p 'a b/empty' shared; echo secret >'a b/-key'; chown -R 999:998 'a b' .; chmod 600 'a b/-key'
  ln 'a b/-key' hard; ln -s /etc/passwd outside; ln -s nowhere dangling; chown -h 7:8 dangling; mkfifo pipe
  echo x >tool; chown 5:6 tool; chmod 6755 tool; chmod 3777 shared; chmod 750 .; touch -d '2001-02-03 04:05:06' tool
  echo odd >"$(printf 'line\\nbreak\\377')"; echo long >$(printf '%0200d' 0)
  head -c 100000000 /dev/urandom >large; echo end | dd of=sparse bs=1M seek=1024 2>/dev/null`;
const survey =
  "cd /data; find . -exec stat -c '%N %F %u:%g %a %h %Y' {} + | sort; find . -type f -exec sha256sum {} + | sort";

test("a StatefulSet finds its data as it was, behind the node and at home again", async () => {
  const { pods, node } = west;
  const labels = { app: "db" };
  const container = shell("exec sleep 3600", { image, volumeMounts: [{ name: "data", mountPath: "/data" }] });
  const spec = {
    containers: [container],
    terminationGracePeriodSeconds: 1,
    tolerations: [{ key: "virtual-kubelet.io/provider", operator: "Exists" }],
  };
  const set = {
    apiVersion: "apps/v1",
    kind: "StatefulSet",
    metadata: { name: "db" },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { ...spec, nodeSelector: { "kubernetes.io/hostname": "near" } } },
      volumeClaimTemplates: [
        { metadata: { name: "data", annotations: { "example.com/backup": "daily" } }, spec: claimSpec },
      ],
    },
  };
  await pods.kubectl(["create", "-f", "-"], { input: JSON.stringify(set) });
  await pods.ready("db-0");
  const inPod = (script: string) => pods.kubectl(["exec", "db-0", "--", "sh", "-ec", script]);
  await inPod(fill);
  const [files, first] = [await inPod(survey), await folderOf("data-db-0")];
  expect(await move("data-db-0", node)).toEqual(says(1, "in use by the pod db-0"));
  async function stopFor(host: string) {
    const patch = { spec: { replicas: 0, template: { spec: { nodeSelector: { "kubernetes.io/hostname": host } } } } };
    await pods.kubectl(["patch", "statefulset/db", "-p", JSON.stringify(patch)]);
    await pods.gone("db-0");
  }
  await stopFor(node);
  const state = () => kubectl("get pv,pvc,pods,leases -o jsonpath={.items[*].metadata.resourceVersion}");
  const before = await state();
  expect(await move("data-db-0", node, ["--dry-run"])).toEqual(says(0, `a new volume of 1Gi and the class ${node}`));
  expect(await state()).toBe(before);

  // Somebody scales it up too early. The pod waits, and then gets the moved data.
  const outward = startMove("data-db-0", node);
  await eventually(outward.output).toContain("Locked");
  await kubectl("scale statefulset/db --replicas=1");
  await pods.until("db-0", (pod) => condition(pod, "PodScheduled")?.status === "False");
  expect(await outward.ended).toEqual(says(0, "is being deleted"));
  expect((await pods.ready("db-0")).spec.nodeName).toBe(node);
  expect(await inPod(survey)).toBe(files);
  expect(statSync(join(await folderOf("data-db-0"), "sparse")).blocks).toBeLessThan(1000);
  await eventually(() => existsSync(first)).toBe(false);

  // With this label, admission sends every pod of the namespace to the node.
  await inPod("echo more >/data/later");
  const changed = await inPod(survey);
  await stopFor("near");
  await kubectl(`label namespace ${pods.namespace} farlet.io/provider=${node}`);
  await eventually(() => kubectl("run dry --image=none --dry-run=server -o yaml")).toContain("farlet.io/entry");
  const homeward = await move("data-db-0", "home");
  for (const words of [`sends new pods to ${node}`, "is being deleted"]) expect(homeward).toEqual(says(0, words));
  await kubectl(`label namespace ${pods.namespace} farlet.io/provider-`);
  await eventually(() => kubectl("run dry --image=none --dry-run=server -o yaml")).not.toContain("farlet.io/entry");
  await kubectl("scale statefulset/db --replicas=1");
  expect((await pods.ready("db-0")).spec.nodeName).toBe("near");
  expect(await inPod(survey)).toBe(changed);
  expect(await getClaim("data-db-0")).toMatchObject({
    metadata: { labels, annotations: { "example.com/backup": "daily" } },
    spec: { storageClassName: "standard" },
  });
  expect(await move("data-db-0", "home")).toEqual(says(0, "at home already"));
  await isTidy();
});

test("a move that is refused, fails or is interrupted leaves the claim as it was", async () => {
  await filledClaim("kept");
  const { metadata, spec } = await getClaim("kept");
  const { node } = west;
  expect(await move("absent", node)).toEqual(says(1, "has no claim absent"));
  expect(await move("kept", "east")).toEqual(says(1, "there is no node east"));
  expect(await move("kept", node, ["--class", "standard"])).toEqual(says(1, `give --class one of ${node}`));
  expect(await move("kept", node, ["--image", busybox])).toEqual(says(1, "lacks GNU tar"));
  expect(await move("kept", node, ["--image", lossy])).toEqual(says(1, "the copy differs"));
  expect(await move("kept", node, ["--image", `${image}-absent`, "--timeout", "10s"])).toEqual(says(1, "does not run"));
  const interrupted = startMove("kept", node);
  await eventually(interrupted.output).toContain("Locked");
  interrupted.child.kill("SIGINT");
  expect(await interrupted.ended).toEqual(says(1, "again, unchanged"));
  expect(await getClaim("kept")).toMatchObject({ metadata: { uid: metadata!.uid }, spec, status: { phase: "Bound" } });
  expect([await contentOf("kept"), readdirSync(await folderOf("kept"))]).toEqual(["kept", ["file"]]);
  await isTidy();

  const old = await folderOf("kept");
  const both = await Promise.all([1, 2].map(() => move("kept", node, ["--keep-source"])));
  expect(both).toEqual(expect.arrayContaining([says(0, "is kept"), says(0, "already")]));
  expect([await contentOf("kept"), readFileSync(join(old, "file"), "utf8")]).toEqual(["kept", "kept"]);
  await kubectl(`patch pv ${spec!.volumeName} -p {"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`);
  await isTidy();
});

test("a volume that looks empty is kept, and a folder of an unknown node is refused", async () => {
  const { node } = west;
  await filledClaim("bare");
  const [volume, folder] = [(await getClaim("bare")).spec!.volumeName!, await folderOf("bare")];
  const status = { conditions: [{ type: "Ready", status: "True" }] };
  await west.pods.client.create(resources.nodes, { metadata: { name: "second" }, status });
  expect(await move("bare", node)).toEqual(says(1, "does not say of which"));
  await home.kubectl(["delete", "node", "second"]);
  rmSync(join(folder, "file"));
  expect(await move("bare", node)).toEqual(says(0, `The old volume ${volume} is kept`));
  await kubectl(`patch pv ${volume} -p {"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`);
  await isTidy();
});

test("a local node that has one identity takes a claim only without its owners", async ({ onTestFinished }) => {
  const providers = [
    { type: "local", node: "here", runtime: "apptainer", apptainer: await apptainerPath(), subordinateIds: "never" },
  ];
  const here = await new FarletProcess(home, { providers, storage: { path: temporaryDir() } }).start();
  onTestFinished(() => here.dispose());
  await filledClaim("owned");
  chownSync(join(await folderOf("owned"), "file"), 999, 998);
  expect(await move("owned", west.node)).toEqual(says(0, "is being deleted"));
  expect(await move("owned", "here", ["--class", "farlet"])).toEqual(says(1, "see --ignore-owners"));
  expect(statSync(join(await folderOf("owned"), "file"))).toMatchObject({ uid: 999, gid: 998 });
  expect(await move("owned", "here", ["--class", "farlet", "--ignore-owners"])).toEqual(says(0, "is being deleted"));
  expect(await contentOf("owned")).toBe("owned");
  expect(await move("owned", west.node)).toEqual(says(0, "is being deleted"));
  expect(await contentOf("owned")).toBe("owned");
  await isTidy();
  await here.dispose();
  await home.kubectl(["delete", "node", "here"]);
});

test("a move that is killed after any one of its writes is finished by the next", async () => {
  const { client, namespace } = west.pods;
  let hasOutlasted = false;
  async function killedAfter(writes: number) {
    if (hasOutlasted) return 0;
    const name = `crash-${writes}`;
    await filledClaim(name);
    const { code, output } = await move(name, west.node, [], writes);
    expect([0, "SIGKILL"], output).toContain(code);
    hasOutlasted ||= code === 0;
    // Its Lease would be waited out for half a minute.
    const { items } = await client.list(resources.leases, { namespace });
    const own = items.find(({ metadata }) => metadata!.name!.endsWith(moveLabelOf({ namespace, name })));
    if (own) await client.delete(resources.leases, { namespace, name: own.metadata!.name! });
    expect(await move(name, west.node), name).toEqual(says(0, `The claim ${name}`));
    expect([(await getClaim(name)).spec?.storageClassName, await contentOf(name)]).toEqual([west.node, name]);
    return code === 0 ? 0 : 1;
  }
  const kills = await pLimit(3).map(
    Array.from({ length: 40 }, (_, index) => index + 1),
    killedAfter,
  );
  expect(hasOutlasted).toBe(true);
  expect(kills.filter(Boolean).length).toBeGreaterThan(15);
  await isTidy();
});
