// What claims of farlet's StorageClass must do on any node that runs real containers.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import * as resources from "../../src/kube/api/resources.ts";
import type { Container, PersistentVolumeClaim, Volume } from "../../src/kube/api/types.ts";
import { temporaryDir, uniqueName } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import type { Workspace } from "./pods.ts";

interface Fixture {
  pods: Workspace;
  shell(script: string, more?: Partial<Container>): Container;
}

/** A value for the configuration's key `storage`. */
export function newStorage() {
  return { path: temporaryDir(), className: uniqueName("folders") };
}

export function claimSpec(storageClassName: string | undefined, more: PersistentVolumeClaim["spec"] = {}) {
  return { storageClassName, accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } }, ...more };
}

/** Waits until the claim is bound, and gives its volume's name and folder. */
export async function boundVolume({ client, namespace }: Pick<Workspace, "client" | "namespace">, claim: string) {
  const get = () => client.find(resources.persistentVolumeClaims, { namespace, name: claim });
  await eventually(async () => (await get())?.status?.phase).toBe("Bound");
  const name = (await get())!.spec!.volumeName!;
  const folder = (await client.get(resources.persistentVolumes, { name })).spec!.local!.path;
  return { name, folder, find: () => client.find(resources.persistentVolumes, { name }) };
}

/** `storage` is what the node's farlet is configured with. */
export function testClaims(node: Fixture, storage: ReturnType<typeof newStorage>) {
  const claim = (name: string, more?: PersistentVolumeClaim["spec"]) =>
    node.pods.client.create(resources.persistentVolumeClaims, {
      metadata: { namespace: node.pods.namespace, name },
      spec: claimSpec(storage.className, more),
    });
  const mounting = (name: string, script: string, volume: Omit<Volume, "name">, nodeName?: string) =>
    node.pods.apply(name, {
      nodeName,
      restartPolicy: "Never",
      volumes: [{ name: "data", ...volume }],
      containers: [node.shell(script, { volumeMounts: [{ name: "data", mountPath: "/data" }] })],
    });
  /** Runs a pod to its end, deletes it, and gives its output. */
  async function runOn(claimName: string, name: string, script: string) {
    await mounting(name, script, { persistentVolumeClaim: { claimName } });
    await node.pods.phase(name, "Succeeded");
    const output = await node.pods.logs(name);
    await node.pods.kubectl(["delete", "pod", name]);
    return output;
  }

  describe.concurrent("a claim", () => {
    test("keeps its data from one pod to the next, and its folder goes with it", async () => {
      await claim("passed-on", { accessModes: ["ReadWriteMany", "ReadOnlyMany"] });
      await runOn("passed-on", "claim-writer", "mkdir /data/d && echo kept > /data/d/f && chmod 500 /data/d");
      expect(await runOn("passed-on", "claim-reader", "cat /data/d/f")).toBe("kept\n");
      const volume = await boundVolume(node.pods, "passed-on");
      expect(volume.folder.startsWith(`${storage.path}/`)).toBe(true);
      await node.pods.kubectl(["delete", "pvc", "passed-on"]);
      await eventually(volume.find).toBeUndefined();
      expect(existsSync(volume.folder)).toBe(false);
    });

    test("leaves its folder under Retain, even once the volume is deleted", async () => {
      await claim("retained", { accessModes: ["ReadWriteOncePod"] });
      await runOn("retained", "claim-retainer", "echo kept > /data/f");
      const volume = await boundVolume(node.pods, "retained");
      await node.pods.kubectl([
        "patch",
        "pv",
        volume.name,
        "-p",
        '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}',
      ]);
      await node.pods.kubectl(["delete", "pvc", "retained"]);
      await eventually(async () => (await volume.find())?.status?.phase).toBe("Released");
      await node.pods.kubectl(["delete", "pv", volume.name]);
      expect(readFileSync(`${volume.folder}/f`, "utf8")).toBe("kept\n");
    });

    test("that is ReadOnlyMany cannot be written", async () => {
      await claim("only-read", { accessModes: ["ReadOnlyMany"] });
      expect(await runOn("only-read", "claim-scribbler", "touch /data/f 2>&1; true")).toContain("Read-only");
    });

    test("that is ReadWriteOncePod goes to a second pod only when the first has stopped", async () => {
      await claim("alone", { accessModes: ["ReadWriteOncePod"] });
      const volume = { persistentVolumeClaim: { claimName: "alone" } };
      await mounting("claim-first", "until [ -e /data/end ]; do sleep 0.1; done; echo first > /data/f", volume);
      const { spec } = await node.pods.phase("claim-first", "Running");
      await mounting("claim-second", "cat /data/f", volume, spec.nodeName);
      const messages = async () => (await node.pods.events("claim-second")).map(({ message }) => message).join();
      await eventually(messages).toContain("ReadWriteOncePod access mode and is already in use by another pod");
      writeFileSync(`${(await boundVolume(node.pods, "alone")).folder}/end`, "");
      await node.pods.phase("claim-second", "Succeeded");
      expect(await node.pods.logs("claim-second")).toBe("first\n");
    });

    test("of a generic ephemeral volume lasts as long as its pod, and no hostPath leads to it", async () => {
      const ephemeral = { volumeClaimTemplate: { spec: claimSpec(storage.className) } };
      await mounting("claim-owner", "echo brief > /data/f", { ephemeral });
      await node.pods.phase("claim-owner", "Succeeded");
      const volume = await boundVolume(node.pods, "claim-owner-data");
      expect(readFileSync(`${volume.folder}/f`, "utf8")).toBe("brief\n");

      await mounting("claim-bypasser", "cat /data/f", { hostPath: { path: volume.folder } });
      await node.pods.until("claim-bypasser", ({ status }) => status?.reason === "HostPathNotAllowed");

      await node.pods.kubectl(["delete", "pod", "claim-owner"]);
      await eventually(volume.find).toBeUndefined();
      expect(existsSync(volume.folder)).toBe(false);
    });
  });
}
