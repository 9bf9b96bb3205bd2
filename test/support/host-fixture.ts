import { afterAll, beforeAll } from "vitest";
import { cluster, uniqueName } from "./cluster.ts";
import { FarletProcess } from "./farlet.ts";
import { workspace, type Workspace } from "./pods.ts";

/** A `local` node with the runtime `process`, and a namespace for it, for the length of a test file. */
export function useHostNode(options: object = {}) {
  const node = uniqueName("host");
  const providers = [{ type: "local", node, runtime: "process", capacity: { cpu: "64" }, ...options }];
  const fixture = { node, farlet: new FarletProcess(cluster, { providers }), pods: undefined as unknown as Workspace };
  beforeAll(async () => {
    [fixture.pods] = await Promise.all([
      workspace(cluster, node),
      fixture.farlet.start({ FARLET_ONLY: "not for pods" }),
    ]);
  });
  afterAll(async () => {
    await fixture.farlet.dispose();
    fixture.pods.close();
  });
  return fixture;
}
