// One farlet, which the tests kill and start in turn.

import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { ConfigInput } from "../../../src/index.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { boundVolume, claimSpec, newStorage } from "../../support/claims.ts";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { workspace, type Workspace } from "../../support/pods.ts";

const node = uniqueName("sim");
const storage = newStorage();
let config: ConfigInput;
let farlet: FarletProcess;
let space: Workspace;
let root: string;

beforeAll(async () => {
  config = { storage, providers: [{ type: "simulated", node }] };
  farlet = new FarletProcess(cluster, config);
  [space] = await Promise.all([workspace(cluster, node), farlet.start()]);
  root = join(storage.path, (await space.client.get(resources.namespaces, { name: "kube-system" })).metadata!.uid!);
});
afterAll(async () => {
  await farlet.dispose();
  space.close();
});

const folders = () => readdirSync(root).filter((name) => name !== "storage.json");
const storageClass = () => space.client.find(resources.storageClasses, { name: storage.className });
const warnings = (name: string) =>
  cluster.kubectl(["get", "events", "-A", `--field-selector=involvedObject.name=${name},type=Warning`]);

function claim(name: string) {
  const metadata = { namespace: space.namespace, name, annotations: { "volume.kubernetes.io/selected-node": node } };
  return space.client.create(resources.persistentVolumeClaims, { metadata, spec: claimSpec(storage.className) });
}

async function filled(name: string) {
  await claim(name);
  const volume = await boundVolume(space, name);
  writeFileSync(join(volume.folder, "f"), "");
  return volume;
}

test("kills in the middle of provisioning and of deleting leave no folder", async () => {
  const names = Array.from({ length: 40 }, (_, index) => `many-${index}`);
  const made = Promise.all(names.map(claim));
  await expect.poll(() => folders().length, { interval: 1 }).toBeGreaterThan(0);
  await farlet.kill();
  await made;
  await space.kubectl(["delete", "pvc", ...names.slice(0, 20)]);
  await farlet.start();
  const kept = await Promise.all(names.slice(20).map((name) => boundVolume(space, name)));
  await eventually(() => folders().sort()).toEqual(kept.map(({ name }) => name).sort());

  const deleted = space.kubectl(["delete", "pvc", "--all"]);
  await expect.poll(() => folders().length, { interval: 1 }).toBeLessThan(20);
  await farlet.kill();
  await deleted;
  await farlet.start();
  await eventually(folders).toEqual([]);
  for (const volume of kept) await eventually(volume.find).toBeUndefined();
});

test("a start clears what a crash left half made, and no folder that has data or was not pending", async () => {
  await farlet.kill();
  const [half, withData, retained] = [0, 1, 2].map(() => join(root, `pvc-${randomUUID()}`)) as [string, string, string];
  for (const folder of [half, withData, retained]) mkdirSync(folder);
  for (const file of [`${half}.pending`, `${withData}.pending`, join(withData, "f")]) writeFileSync(file, "");
  await farlet.start();
  await eventually(() => folders().sort()).toEqual([basename(withData), basename(retained)].sort());
});

test("a volume that is deleted before its claim, while farlet is down, still loses its folder", async () => {
  const volume = await filled("backwards");
  await farlet.kill();
  await space.kubectl(["delete", "pv", volume.name, "--wait=false"]);
  await space.kubectl(["delete", "pvc", "backwards"]);
  await farlet.start();
  await eventually(volume.find).toBeUndefined();
  expect(existsSync(volume.folder)).toBe(false);
});

test("a volume that points elsewhere has nothing deleted", async () => {
  const volume = await filled("moved");
  const elsewhere = temporaryDir();
  const { metadata, spec } = (await volume.find())!;
  await farlet.kill();
  // The API server lets a path change only by replacing the volume.
  await space.kubectl(["delete", "pvc", "moved"]);
  await space.kubectl(["patch", "pv", volume.name, "-p", '{"metadata":{"finalizers":null}}']);
  await space.kubectl(["delete", "pv", volume.name]);
  await space.client.create(resources.persistentVolumes, {
    metadata: { name: volume.name, annotations: metadata?.annotations, finalizers: metadata?.finalizers },
    spec: { ...spec, local: { path: elsewhere } },
  });
  await farlet.start();
  await eventually(() => warnings(volume.name)).toContain("does not point to its own folder");
  await space.kubectl(["delete", "pv", volume.name]);
  expect([elsewhere, join(volume.folder, "f")].map((path) => existsSync(path))).toEqual([true, true]);
});

test("while the file system is away, a volume waits for its folder", async () => {
  const volume = await filled("unmounted");
  renameSync(root, `${root}.away`);
  await space.kubectl(["delete", "pvc", "unmounted"]);
  await eventually(() => warnings(volume.name)).toContain("is it mounted?");
  renameSync(`${root}.away`, root);
  await eventually(volume.find).toBeUndefined();
  expect(existsSync(volume.folder)).toBe(false);
});

test("the class comes back, and follows the configuration", async () => {
  await space.kubectl(["delete", "storageclass", storage.className, "--wait=false"]);
  await eventually(storageClass).toMatchObject({ reclaimPolicy: "Delete" });
  await farlet.kill();
  farlet.configure(cluster, { ...config, storage: { ...storage, reclaimPolicy: "Retain" } });
  await farlet.start();
  const volume = await filled("retained");
  expect((await volume.find())?.spec?.persistentVolumeReclaimPolicy).toBe("Retain");
});

test("the class of another folder is left alone", async () => {
  const before = await storageClass();
  await farlet.kill();
  farlet.configure(cluster, { ...config, storage: { ...storage, path: temporaryDir() } });
  await farlet.start();
  expect(farlet.log).toContain("the StorageClass has another provisioner");
  expect(await storageClass()).toEqual(before);
});
