import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { readIfExists } from "../../src/host/files.ts";
import { cluster, temporaryDir, uniqueName } from "./cluster.ts";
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

/** Files through which a test and a host process wait for each other. */
export function mailbox() {
  const dir = temporaryDir();
  const path = (name: string) => join(dir, name);
  return {
    path,
    /** A shell command that waits until the test has called `open`. */
    wait: (name: string) => `until [ -e ${path(name)} ]; do sleep 0.1; done`,
    open: (name: string) => writeFileSync(path(name), ""),
    lines: (name: string) => (readIfExists(path(name)) ?? "").split("\n").filter(Boolean),
    pid: (name: string) => Number(readFileSync(path(name), "utf8")),
  };
}
