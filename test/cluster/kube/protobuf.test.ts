// Pods in protobuf must be what they are in JSON, which the same API server gives for comparison.

import { expect, onTestFinished, test } from "vitest";
import { childController } from "../../../src/async/abort.ts";
import { pods, serviceAccounts } from "../../../src/kube/api/resources.ts";
import { messageNamed } from "../../../src/kube/client/protobuf/schema.ts";
import { Informer } from "../../../src/kube/runtime/informer.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { ownCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { clientOf } from "../../support/pods.ts";
import { admin, clientWith, httpRelay, type Loose, newNamespace, recordingLogger } from "./support.ts";

const namespace = await newNamespace();
await eventually(() => admin.find(serviceAccounts, { namespace, name: "default" })).toBeDefined();

const term = {
  topologyKey: "zone",
  labelSelector: { matchExpressions: [{ key: "a", operator: "In", values: ["b"] }] },
};
const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1.5Gi" } }, storageClassName: "" };
const spec = {
  nodeName: namespace,
  automountServiceAccountToken: true,
  terminationGracePeriodSeconds: 0,
  securityContext: { runAsUser: 0, runAsNonRoot: false, supplementalGroups: [0, 2 ** 31 - 1] },
  affinity: {
    podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: term }] },
  },
  tolerations: [{ operator: "Exists", effect: "NoExecute", tolerationSeconds: -1 }],
  dnsConfig: { options: [{ name: "edns0" }, { name: "ndots", value: "" }] },
  readinessGates: [{ conditionType: "example.com/gate" }],
  volumes: [
    { name: "empty", emptyDir: {} },
    { name: "none", projected: {} },
    { name: "config", configMap: { name: "c", items: [{ key: "k", path: "p", mode: 0 }], optional: false } },
    {
      name: "csi",
      csi: { driver: "d.example.com", volumeAttributes: JSON.parse('{"__proto__":"x","10":"","9":"y"}') },
    },
    { name: "claim", ephemeral: { volumeClaimTemplate: { metadata: { labels: { a: "" } }, spec: claim } } },
  ],
  initContainers: [{ name: "side", image: "i", restartPolicy: "Always", startupProbe: { grpc: { port: 1 } } }],
  containers: [
    {
      name: "c",
      image: "i",
      args: ["", "<&>\u2028 ü 🙂", "x".repeat(20_000)],
      env: [{ name: "EMPTY" }, { name: "CPU", valueFrom: { resourceFieldRef: { resource: "limits.cpu" } } }],
      envFrom: [{ prefix: "P_", secretRef: { name: "s" } }],
      ports: [{ name: "http", containerPort: 80 }],
      resources: { limits: { cpu: "1500m", memory: "1e9" } },
      readinessProbe: { httpGet: { port: "http", httpHeaders: [{ name: "a", value: "" }] } },
      livenessProbe: { tcpSocket: { port: 80 } },
      lifecycle: { preStop: { sleep: { seconds: 0 } } },
      volumeMounts: [{ name: "config", mountPath: "/c", readOnly: true }],
    },
  ],
};
const time = "2030-01-02T03:04:05Z";
const status = {
  phase: "Running",
  startTime: time,
  podIPs: [{ ip: "10.0.0.1" }, { ip: "fd00::1" }],
  conditions: [{ type: "Ready", status: "False", lastTransitionTime: time }],
  containerStatuses: [
    {
      name: "c",
      image: "i",
      started: false,
      restartCount: 300,
      state: { waiting: {} },
      lastState: { terminated: { exitCode: -1, message: "ü\0", finishedAt: time } },
      allocatedResources: { cpu: "1500m" },
    },
  ],
};

function create(name: string) {
  const metadata = { namespace, name, labels: { case: name, empty: "" }, annotations: { b: "1", a: "2" } };
  return admin.create(pods, { metadata, spec } as Loose);
}

/** As text, so that the order of keys counts too. */
const textOf = ({ metadata, spec: stored, status: told }: Loose) =>
  JSON.stringify([{ ...metadata, managedFields: undefined }, stored, told], null, 1);

/** Follows the pods of one case through a relay that notes the formats. */
async function follow(name: string, log = silentLogger) {
  const relay = await httpRelay();
  const formats: string[] = [];
  relay.intercept = ({ method, headers }) =>
    void formats.push(`${method} ${headers["content-type"] ?? headers.accept}`);
  const client = await clientWith({ cluster: relay.cluster }, { log });
  const stop = childController();
  onTestFinished(() => stop.abort());
  const informer = new Informer(client, pods, { namespace, labelSelector: `case=${name}`, shares: true, log });
  void informer.run(stop.signal);
  await informer.synced;
  const write = (pod: Loose) => client.update(pods, pod, { subresource: "status", asSent: true });
  return { formats, write, seen: () => informer.get({ namespace, name })! };
}

test("a pod is listed, written and watched as in JSON", async () => {
  const [made, twin] = await Promise.all([create("same"), create("twin")]);
  const { formats, write, seen } = await follow("same");
  expect(textOf(seen())).toBe(textOf(made));

  await write({ ...seen(), status });
  const inJson = await admin.update(pods, { ...twin, status } as Loose, { subresource: "status" });
  const stored = await admin.get(pods, made.metadata);
  expect(stored.status).toEqual(inJson.status);
  expect(stored.metadata).toMatchObject({ labels: made.metadata.labels, annotations: made.metadata.annotations });
  await expect.poll(() => textOf(seen())).toBe(textOf(stored));
  expect(formats).toHaveLength(3);
  for (const format of formats) expect(format).toMatch(/^\w+ application\/vnd.kubernetes.protobuf/);
});

test("a status with a key that protobuf has no number for goes as JSON", async () => {
  const made = await create("key");
  const { formats, write, seen } = await follow("key");
  await write({ ...seen(), status: { ...status, future: true } });
  expect(formats).toContain("PUT application/json");
  expect((await admin.get(pods, made.metadata)).status?.phase).toBe("Running");
});

test.for(["list", "watch"])("a field that is newer than farlet survives a %s", async (way) => {
  // This makes the API server's release a newer one.
  const fields = messageNamed("PodSpec").byNumber as Loose;
  const field = fields.find((one) => one?.key === "dnsConfig");
  fields[field.number] = undefined;
  onTestFinished(() => void (fields[field.number] = field));

  const { log, lines } = recordingLogger();
  const early = way === "list" ? await create(way) : undefined;
  const { formats, write, seen } = await follow(way, log);
  const made = early ?? (await create(way));
  await expect.poll(() => seen() && textOf(seen())).toBe(textOf(made));
  await write({ ...seen(), status });
  expect(formats).toContain("PUT application/json");
  expect(lines).toEqual(["info: a pod has a field that farlet does not know, so it reads JSON"]);
});

test("the server's refusals keep their words", async () => {
  const refusal = await admin.list(pods, { fieldSelector: "no=field" }).catch(({ status: said }) => said);
  expect(refusal.message).toContain("not supported");
  await expect(admin.list(pods, { fieldSelector: "no=field", shares: true })).rejects.toMatchObject({
    status: refusal,
  });
});

test("a watch whose history is gone says so", async () => {
  const flags = { apiServer: ["--watch-cache=false", "--etcd-compaction-interval=300ms"] };
  const own = await ownCluster({ components: [], flags });
  const client = await clientOf(own);
  onTestFinished(() => (client.close(), own.stop()));
  const options = { resourceVersion: "1", timeoutSeconds: 1, shares: true, onEvent() {} };
  await expect
    .poll(() => client.watch(pods, options).catch((error) => error))
    .toMatchObject({ code: 410, reason: "Expired" });
});
