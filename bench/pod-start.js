// How fast bound pods become Ready on simulated nodes: `npm run bench -- [PODS] [NODES]`.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { start } from "../dist/index.js";
import { KubeClient } from "../dist/kube/client.js";
import { loadConnection } from "../dist/kube/connection.js";
import { Informer } from "../dist/kube/informer.js";
import { silentLogger as log } from "../dist/kube/log.js";
import * as resources from "../dist/kube/resources.js";
import { startControlPlane } from "../dist/testing.js";

const [podCount = 2000, nodeCount = 40] = process.argv.slice(2).map(Number);
const dir = mkdtempSync(join(tmpdir(), "farlet-bench-"));
const plane = await startControlPlane({ dir, components: [] });
const { kubeconfig } = plane;
const client = new KubeClient(await loadConnection({ kubeconfig }), { log });
const watching = new AbortController();
let farlet;
try {
  await client.create(resources.serviceAccounts, { metadata: { namespace: "default", name: "default" } });
  const pod = (index) => ({
    metadata: { namespace: "default", name: `p-${index}` },
    spec: { nodeName: `sim-${index % nodeCount}`, containers: [{ name: "c", image: "none" }] },
  });
  await Promise.all(
    Array.from({ length: 16 }, async (_, worker) => {
      for (let index = worker; index < podCount; index += 16) await client.create(resources.pods, pod(index));
    }),
  );

  const began = performance.now();
  farlet = start(
    {
      kubeconfig,
      stateDir: join(dir, "state"),
      kubelet: { address: "127.0.0.1" },
      providers: [{ type: "simulated", node: "sim", count: nodeCount }],
    },
    { log },
  );
  const ready = new Set();
  await new Promise((resolve, reject) => {
    farlet.done.catch(reject);
    const onChange = ({ metadata, status }) => {
      if (status.conditions?.some(({ type, status }) => type === "Ready" && status === "True")) ready.add(metadata.uid);
      if (ready.size === podCount) resolve();
    };
    void new Informer(client, resources.pods, { fieldSelector: "status.phase=Running", log, onChange }).run(
      watching.signal,
    );
  });
  const seconds = (performance.now() - began) / 1000;
  console.log(
    `${podCount} pods on ${nodeCount} nodes Ready in ${seconds.toFixed(1)} s: ${Math.round(podCount / seconds)} pods/s`,
  );
} finally {
  watching.abort();
  await farlet?.stop();
  client.close();
  await plane.stop();
  rmSync(dir, { recursive: true, force: true });
}
