import type { TestContext } from "vitest";
import { ownCluster } from "../../test/support/cluster.ts";
import { FarletProcess } from "../../test/support/farlet.ts";
import { apptainerPath, startRegistry } from "../../test/support/images.ts";
import { needs } from "../../test/support/interop.ts";
import { missingForKubelet, startKubelet } from "../../test/support/kubelet.ts";
import { workspace } from "../../test/support/pods.ts";

/** A cluster with the `local` node `farlet`, the real kubelet `kubelet`, a namespace and a busybox image. */
export async function besideKubelet(context: TestContext) {
  needs(context, missingForKubelet());
  const { onTestFinished } = context;
  const cluster = await ownCluster();
  onTestFinished(() => cluster.stop());
  const registry = await startRegistry();
  onTestFinished(registry.stop);
  onTestFinished((await startKubelet({ ...cluster, kubectl: cluster.kubectlPath }, registry, "kubelet")).stop);
  const provider = { type: "local", node: "farlet", apptainer: await apptainerPath() };
  const farlet = await new FarletProcess(cluster, { providers: [provider] }).start();
  onTestFinished(() => farlet.dispose());
  const pods = await workspace(cluster, "farlet");
  onTestFinished(() => pods.close());
  return { farlet, pods, image: (await registry.push("busybox:1")).reference };
}
