// A cluster of its own, since it has a default StorageClass.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { claimSpec } from "../../support/claims.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { farletCommand } from "../../support/farlet.ts";
import { apptainerPath, startRegistry } from "../../support/images.ts";
import { shell } from "../../support/pods.ts";

test("under farlet dev, a StatefulSet that names no node and no class runs on its claim", async () => {
  const cwd = temporaryDir();
  const registry = await startRegistry();
  const image = (await registry.push("busybox:1")).reference;
  writeFileSync(
    join(cwd, "farlet.yaml"),
    `admission:
storage: { path: volumes, default: true }
providers: [{ type: local, node: here, apptainer: ${await apptainerPath()} }]`,
  );
  const child = spawn(process.execPath, [farletCommand, "dev", "-c", "farlet.yaml"], { cwd });
  const ended = once(child, "close");
  onTestFinished(async () => {
    child.kill("SIGTERM");
    await Promise.all([ended, registry.stop()]);
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  await eventually(() => output).toContain("Ctrl-C stops it");

  const access = ["--kubeconfig", join(cwd, ".farlet/kubeconfig"), "--cache-dir", join(cwd, "cache")];
  const kubectl = async (...args: string[]) =>
    (await promisify(execFile)(cluster.kubectlPath, [...access, ...args], { cwd })).stdout;
  expect(await kubectl("get", "storageclass")).toContain("farlet (default)");
  await kubectl("label", "namespace", "default", "farlet.io/provider=here");
  await eventually(() => kubectl("run", "dry", "--image=x", "--dry-run=server", "-o", "json")).toContain(
    "farlet.io/entry",
  );

  const labels = { app: "db" };
  const volumeMounts = [{ name: "data", mountPath: "/data" }];
  const containers = [shell("echo up >> /data/f; cat /data/f; exec sleep 1000", { image, volumeMounts })];
  const spec = {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers, terminationGracePeriodSeconds: 1 } },
    volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claimSpec(undefined) }],
  };
  const statefulSet = { apiVersion: "apps/v1", kind: "StatefulSet", metadata: { name: "db" }, spec };
  writeFileSync(join(cwd, "db.json"), JSON.stringify(statefulSet));
  await kubectl("create", "-f", "db.json");
  await eventually(() => kubectl("logs", "db-0")).toBe("up\n");
  await kubectl("delete", "pod", "db-0");
  await eventually(() => kubectl("logs", "db-0")).toBe("up\nup\n");
});
