import { afterAll, beforeAll } from "vitest";
import type { ConfigInput } from "../../src/index.ts";
import type { Container, PodSpec } from "../../src/kube/api/types.ts";
import { cluster, uniqueName, type Cluster } from "./cluster.ts";
import { FarletProcess } from "./farlet.ts";
import { apptainerPath, startRegistry } from "./images.ts";
import { lendToNobody, type Nobody } from "./nobody.ts";
import { shell, workspace, type Workspace } from "./pods.ts";

export type ContainerNode = Pick<ReturnType<typeof useContainerNode>, "pods" | "registry" | "image" | "shell">;

/** What a script prints in a pod of its own, on either stream. */
export async function outputOf(
  node: ContainerNode,
  name: string,
  script: string,
  more: Partial<Container> = {},
  spec: Partial<PodSpec> = {},
) {
  await node.pods.apply(name, {
    restartPolicy: "Never",
    containers: [node.shell(`exec 2>&1; ${script}`, more)],
    ...spec,
  });
  await node.pods.until(name, ({ status }) => ["Succeeded", "Failed"].includes(status?.phase ?? ""));
  return node.pods.logs(name);
}

/** A `local` node with the runtime `apptainer`, a registry with a busybox image, and a namespace, for one test file. */
export function useContainerNode(
  options: object = {},
  config: ConfigInput = {},
  { clusterOf = (): Cluster => cluster, asNobody = false } = {},
) {
  const fixture = {
    node: uniqueName("containers"),
    image: "",
    farlet: undefined as unknown as FarletProcess,
    pods: undefined as unknown as Workspace,
    registry: undefined as unknown as Awaited<ReturnType<typeof startRegistry>>,
    /** A container of the busybox image that runs a shell script. */
    shell: (script: string, more: Partial<Container> = {}) => shell(script, { image: fixture.image, ...more }),
  };
  let user: Nobody | undefined;
  beforeAll(async () => {
    if (asNobody) user = await lendToNobody();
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
    fixture.farlet = new FarletProcess(
      clusterOf(),
      { ...config, providers: [provider, ...(config.providers ?? [])] },
      user,
    );
    [fixture.pods] = await Promise.all([workspace(clusterOf(), node), fixture.farlet.start()]);
  });
  afterAll(async () => {
    // Only a deletion frees what a pod holds outside farlet's folder, such as its shared memory.
    await fixture.pods.kubectl(["delete", "pods", "--all", "--grace-period=1", "--timeout=60s"]).finally(async () => {
      await fixture.farlet.dispose();
      await fixture.registry.stop();
      fixture.pods.close();
      await user?.remove();
    });
  });
  return fixture;
}
