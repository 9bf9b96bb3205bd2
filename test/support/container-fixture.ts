import { afterAll, beforeAll } from "vitest";
import type { ConfigInput } from "../../src/index.ts";
import type { Container } from "../../src/kube/api/types.ts";
import { cluster, uniqueName } from "./cluster.ts";
import { FarletProcess } from "./farlet.ts";
import { apptainerPath, startRegistry } from "./images.ts";
import { shell, workspace, type Workspace } from "./pods.ts";

/** A `local` node with the runtime `apptainer`, a registry with a busybox image, and a namespace, for one test file. */
export function useContainerNode(options: object = {}, config: ConfigInput = {}) {
  const fixture = {
    node: uniqueName("containers"),
    image: "",
    farlet: undefined as unknown as FarletProcess,
    pods: undefined as unknown as Workspace,
    registry: undefined as unknown as Awaited<ReturnType<typeof startRegistry>>,
    /** A container of the busybox image that runs a shell script. */
    shell: (script: string, more: Partial<Container> = {}) => shell(script, { image: fixture.image, ...more }),
  };
  beforeAll(async () => {
    const { node } = fixture;
    fixture.registry = await startRegistry();
    fixture.image = (await fixture.registry.push("busybox:1")).reference;
    const provider = {
      type: "local",
      node,
      runtime: "apptainer",
      apptainer: await apptainerPath(),
      capacity: { cpu: "64" },
      ...options,
    };
    fixture.farlet = new FarletProcess(cluster, { ...config, providers: [provider, ...(config.providers ?? [])] });
    [fixture.pods] = await Promise.all([workspace(cluster, node), fixture.farlet.start()]);
  });
  afterAll(async () => {
    // Only a deletion frees what a pod holds outside farlet's folder, such as its shared memory.
    await fixture.pods.kubectl(["delete", "pods", "--all", "--grace-period=1", "--timeout=60s"]).finally(async () => {
      await fixture.farlet.dispose();
      await fixture.registry.stop();
      fixture.pods.close();
    });
  });
  return fixture;
}
