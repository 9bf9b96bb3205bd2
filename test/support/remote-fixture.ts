import { afterAll, beforeAll } from "vitest";
import type { ProviderInput } from "../../src/config/schema.ts";
import { ownCluster, temporaryDir } from "./cluster.ts";
import { FarletProcess } from "./farlet.ts";

/** A second control plane whose nodes are farlet's own, for the length of a test file. */
export function useRemoteCluster(providers: () => ProviderInput[] | Promise<ProviderInput[]>) {
  const fixture = {
    cluster: undefined as unknown as Awaited<ReturnType<typeof ownCluster>>,
    nodes: undefined as unknown as FarletProcess,
  };
  beforeAll(async () => {
    const [plane, entries] = await Promise.all([ownCluster(), providers()]);
    fixture.cluster = plane;
    const storage = { path: temporaryDir(), default: true };
    fixture.nodes = await new FarletProcess(plane, { providers: entries, storage }).start();
  });
  afterAll(async () => {
    await fixture.nodes?.dispose();
    await fixture.cluster?.stop();
  });
  return fixture;
}
