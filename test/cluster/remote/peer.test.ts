import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { parse } from "yaml";
import { manifestsOf, ownCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { FarletProcess, runFarlet } from "../../support/farlet.ts";
import { asToken, everythingIn, farletSays, kubeconfigOf, tokenOf } from "../../support/peer-command.ts";
import { useRemoteCluster } from "../../support/remote-fixture.ts";

const remote = useRemoteCluster(() => [{ type: "simulated", node: "sim", taints: [] }]);
let home: Awaited<ReturnType<typeof ownCluster>>;
let farlet: FarletProcess;
let original: string;
let before: string[][];

const both = () => Promise.all([home, remote.cluster].map(everythingIn));
const added = async () =>
  (await both()).map((names, side) => names.filter((name) => !before[side].includes(name)).sort());
const peerArgs = (...flags: string[]) => ["peer", "-c", farlet.file, "--remote-context", "west", ...flags];
const unpeerArgs = (...flags: string[]) => ["unpeer", "-c", farlet.file, "west", ...flags];
const kubectl = (line: string) => home.kubectl(line.split(" "));
const there = (line: string) => remote.cluster.kubectl(line.split(" "));
const refusal = async (args: string[]) => {
  const { code, stderr } = await runFarlet(...args);
  return `${String(code)} ${stderr}`;
};

function podOf(name: string, more: object = {}) {
  const placement = { nodeSelector: { "kubernetes.io/hostname": "west" }, tolerations: [{ operator: "Exists" }] };
  const spec = { ...placement, containers: [{ name: "c", image: "none" }], ...more };
  return { apiVersion: "v1", kind: "Pod", metadata: { name, labels: { app: name } }, spec };
}
const claimSpec = {
  storageClassName: "west",
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage: "1Gi" } },
};
const claim = { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "data" }, spec: claimSpec };
const db = podOf("db", { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] });

async function start(namespace: string, ...objects: object[]) {
  await eventually(() => kubectl(`-n ${namespace} get serviceaccounts -o name`)).toContain("default");
  await home.kubectl(["-n", namespace, "create", "-f", "-"], {
    input: manifestsOf(objects),
  });
  await kubectl(`-n ${namespace} wait pods --all --for=condition=Ready --timeout=90s`);
}

beforeAll(async () => {
  home = await ownCluster();
  const kubeconfig = kubeconfigOf({ home, west: remote.cluster });
  farlet = new FarletProcess(home, { kubeconfig });
  original = `# Ours.
kubeconfig: ${kubeconfig}
kubelet: { address: 127.0.0.1 }
admission: {}
providers:
  - { type: simulated, node: near, labels: { rack: 007 } } # It stays.
`;
  writeFileSync(farlet.file, original);
  await farlet.start();
  await kubectl("create namespace shop");
  await eventually(() => kubectl("-n shop get serviceaccounts,configmaps -o name")).toMatch(/default[^]*kube-root-ca/);
  const storageClassName = await there("get storageclasses -o jsonpath={..name}");
  const spec = {
    storageClassName,
    accessModes: ["ReadWriteOnce"],
    capacity: { storage: "1Gi" },
    hostPath: { path: "/none" },
  };
  const volumes = ["a", "b"].map((name) => ({ apiVersion: "v1", kind: "PersistentVolume", metadata: { name }, spec }));
  await remote.cluster.kubectl(["create", "-f", "-"], { input: manifestsOf(volumes) });
  before = await both();
});

beforeEach(({ onTestFailed }) =>
  onTestFailed(async () => {
    const events = await Promise.all([kubectl, there].map((run) => run("get events -A --field-selector=type=Warning")));
    console.error(...events, farlet.log.slice(-3000));
  }),
);

afterAll(async () => {
  await farlet?.dispose();
  await home?.stop();
});

test("a dry run says what it would make, and a mistake is refused; neither changes anything", async () => {
  const said = await farletSays(...peerArgs("--dry-run"));
  expect(said).toMatch(
    /make ServiceAccount farlet-peer-\w+\/farlet\n[^]*make Namespace farlet-peer-west\n[^]*network: none\n/,
  );
  expect(said).toContain("there is no real node at home");
  expect(await refusal(peerArgs("--node", "near"))).toMatch(/^1 .* has an entry near that peer did not write/);
  expect(await refusal(peerArgs("--node", "West"))).toMatch(/^1 .*"West" cannot be the node's name/);
  expect(await refusal(peerArgs("--network", "gateway"))).toMatch(/^1 .*no real node at home/);
  expect(await refusal(peerArgs("--remote-context", "home"))).toMatch(/^1 .*is the home cluster itself/);
  expect(await refusal(peerArgs("--remote-context", "east"))).toMatch(
    /^1 .*no context "east" \(contexts: home, west\)/,
  );
  expect(await refusal(unpeerArgs("--yes"))).toMatch(/^1 .*there is no peering west/);
  expect([readFileSync(farlet.file, "utf8"), await added()]).toEqual([original, [[], []]]);
});

test("the running farlet makes the node, pods keep their namespace's name, and a second run changes nothing", async () => {
  expect(await farletSays(...peerArgs())).toMatch(/The node west is Ready\.\n$/);
  const edited = readFileSync(farlet.file, "utf8");
  expect(edited.slice(0, original.length)).toBe(original);
  await Promise.all([start("shop", claim, db), start("default", podOf("first"))]);
  expect(await there("get pods -A -o jsonpath={..metadata.namespace}")).toMatch(/^default-\w+ shop$/);

  await kubectl("label namespace shop farlet.io/provider=west");
  await eventually(() => kubectl("-n shop run dry --image=none --dry-run=server -o yaml")).toContain(
    "farlet.io/entry: west",
  );

  const uids = () => there("get pods -A -o jsonpath={.items[*].metadata.uid}");
  const [pods, objects] = [await uids(), await both()];
  expect(await farletSays(...peerArgs())).not.toContain("make ");
  expect([readFileSync(farlet.file, "utf8"), await uids(), await both()]).toEqual([edited, pods, objects]);
  expect(await farletSays("doctor", "-c", farlet.file)).toMatch(/^ok +west: remote cluster/m);
});

test("a namespace whose name the remote has taken since waits, until peer is run again", async () => {
  await Promise.all([kubectl, there].map((run) => run("create namespace late")));
  const starting = start("late", podOf("late"));
  await eventually(() => kubectl("-n late get pods -o jsonpath={..status.reason}")).toBe("RemoteConflict");
  // The context has another name by now, and still means that node.
  const kubeconfig = kubeconfigOf({ renamed: remote.cluster });
  const said = await farletSays(...peerArgs("--remote-context", "renamed", "--remote-kubeconfig", kubeconfig));
  expect(said).toMatch(/suffixedNamespaces: .*late[^]*The node west is Ready/);
  await starting;
  await Promise.all([kubectl, there].map((run) => run("delete namespace late")));
  await farletSays(...peerArgs());
});

test("the account has no more than its rights, and farlet renews its token with the rights of its manifests", async () => {
  const first = await tokenOf(home, "west");
  const may = (words: string) => asToken(remote.cluster, first, "auth", "can-i", ...words.split(" "));
  expect(await may("create pods -n shop")).toBe("yes");
  for (const words of [
    "create clusterrolebindings",
    "update nodes",
    "create serviceaccounts --subresource=token -n kube-system",
  ])
    expect(await may(words)).toMatch(/^no\b/);

  const { providers } = parse(readFileSync(farlet.file, "utf8"));
  await farlet.kill("SIGTERM");
  const modest = await new FarletProcess(home, { providers: providers.slice(1) }).start();
  try {
    await eventually(() => tokenOf(home, "west")).not.toBe(first);
    await start("default", podOf("second"));
  } finally {
    await modest.kill("SIGTERM");
    const roles = ["clusterroles,clusterrolebindings", "-A", "roles,rolebindings"];
    for (const args of [[roles[0]], [roles[1], roles[2]]]) {
      const listed = await home.kubectl([
        "get",
        ...args,
        "-o",
        'jsonpath={range .items[*]}{.kind} {.metadata.name} -n={.metadata.namespace}{"\\n"}{end}',
      ]);
      for (const line of listed.split("\n").filter((one) => one.includes(" default:farlet-")))
        await kubectl(`delete ${line}`);
    }
    await farlet.start();
  }
});

test("unpeer tells of the claims first, heeds a budget, and leaves only the claim that is kept", async () => {
  const scratch = { name: "scratch", ephemeral: { volumeClaimTemplate: { spec: claimSpec } } };
  await start("shop", podOf("cache", { volumes: [scratch] }));
  writeFileSync(farlet.file, `${readFileSync(farlet.file, "utf8")}    loadBalancerClasses: { "": "" }\n`);
  await kubectl("-n shop create service loadbalancer web --tcp=80");
  await eventually(() => there("-n shop get services -o jsonpath={..spec.type}")).toBe("LoadBalancer");
  await there(
    '-n shop patch service web --subresource=status -p {"status":{"loadBalancer":{"ingress":[{"ip":"203.0.113.7"}]}}}',
  );
  const web = () => kubectl("-n shop get service web -o json");
  await eventually(web).toContain("203.0.113.7");
  await kubectl("-n shop create pdb db --selector=app=db --min-available=1");
  const token = await tokenOf(home, "west");
  expect(await refusal(unpeerArgs("--yes", "--context=west"))).toMatch(/^1 .*is not this farlet's home/);
  const told = await runFarlet(...unpeerArgs());
  expect(told.stdout).toMatch(
    /LOST.*\n  the claim shop\/cache-scratch \(1Gi\).*\n.*LEFT.*\n  the claim shop\/data \(1Gi\), in the remote as shop\/pvc-/,
  );
  expect([told.code, told.stderr]).toEqual([1, "farlet: nothing was changed: add --yes to go on\n"]);
  expect(await refusal(unpeerArgs("--yes", "--timeout=2s"))).toMatch(/^1 .*shop\/db may not be evicted yet/);
  expect(await there("-n shop get pod db -o name")).toBe("pod/db\n");

  await kubectl("-n shop delete pdb/db");
  expect(await farletSays(...unpeerArgs("--yes"))).toMatch(/The namespace shop stays in the remote[^]*has ended\.\n$/);
  expect(readFileSync(farlet.file, "utf8")).toBe(original);
  expect(await web()).not.toContain("203.0.113.7");
  await kubectl("-n shop delete service/web");
  expect(await kubectl("get namespaces -l farlet.io/provider -o name")).toBe("");
  const volume = await kubectl("-n shop get pvc data -o jsonpath={.spec.volumeName}");
  await eventually(added).toEqual([
    ["PersistentVolumeClaim shop/data", `persistentvolume/${volume}`],
    [
      "ConfigMap shop/kube-root-ca.crt",
      `PersistentVolumeClaim shop/${volume}`,
      "ServiceAccount shop/default",
      "namespace/shop",
    ],
  ]);
  await eventually(() => asToken(remote.cluster, token, "get", "pods")).toMatch(/logged in|Unauthorized/);
  expect(await kubectl("get node near -o jsonpath={.status.conditions[?(@.type=='Ready')].status}")).toBe("True");
});

test("a new peering finds the claim again, and with farlet stopped unpeer removes all", async () => {
  const claims = () => there("get pvc -A -o jsonpath={.items[*].metadata.uid}");
  const kept = await claims();
  expect(await farletSays(...peerArgs())).not.toContain("cordoned");
  await start("shop", db);
  expect(await claims()).toBe(kept);

  // Its pods tolerate the cordon, and so come back to the node.
  const { metadata, spec } = podOf("back");
  const set = { selector: { matchLabels: metadata.labels }, template: { metadata, spec } };
  await start("shop", { apiVersion: "apps/v1", kind: "ReplicaSet", metadata, spec: set });

  await farlet.kill("SIGTERM");
  await farletSays(...unpeerArgs("--yes"));
  await kubectl("-n shop delete replicaset back");
  expect(await claims()).toBe(kept);
  await farletSays(...unpeerArgs("--yes", "--delete-claims"));
  await eventually(added).toEqual([[], []]);
});
