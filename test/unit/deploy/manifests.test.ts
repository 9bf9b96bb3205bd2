import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { builtIn } from "../../../src/app/built-in.ts";
import { manifests } from "../../../src/cli/manifests/command.ts";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { grantsIn } from "../../support/grants.ts";

const dir = mkdtempSync(join(tmpdir(), "manifests-"));
afterAll(() => rmSync(dir, { recursive: true }));
const defaults = { namespace: "ops", name: "f", image: "example.test/farlet:1", replicas: 1, deployment: true };

async function printed(text: string, options = {}) {
  const config = join(mkdtempSync(join(dir, "c")), "farlet.yaml");
  writeFileSync(config, text);
  const yaml = await manifests({ ...defaults, config, ...options });
  const objects = parseAllDocuments(yaml, { version: "1.1" }).map((document) => document.toJS());
  return { yaml, objects, grants: grantsIn(objects), of: (kind) => objects.find((one) => one.kind === kind) };
}

test("simulated nodes get no right to a Secret, a token, or a pod's spec", async () => {
  const { grants } = await printed("providers: [{ type: simulated }]");
  expect(grants).toContain("update pods/status");
  expect(grants.filter((grant) => /secrets|token$|patch pods|create pods|\*/.test(grant))).toEqual([]);
  expect(grants.filter((grant) => /leases|configmaps/.test(grant) && !/ in kube-/.test(grant))).toEqual([]);
});

test("Secrets and tokens are granted only in the namespaces that a provider serves", async () => {
  const { grants } = await printed("providers: [{ type: local, namespaces: [a, b] }]");
  expect(grants.filter((grant) => /^(list secrets|create serviceaccounts)/.test(grant))).toEqual([
    "create serviceaccounts/token in a",
    "create serviceaccounts/token in b",
    "list secrets in a",
    "list secrets in b",
  ]);
});

test.each([
  [
    "providers: [{ type: local, runtime: apptainer }]",
    "providers: [{ type: local, runtime: process }]",
    "list persistentvolumes",
  ],
  ["providers: [{ type: simulated, outageTolerance: 1h }]", "providers: [{ type: simulated }]", "patch pods"],
  [
    "providers: [{ type: modules }]",
    "providers: [{ type: modules, peerReplicas: no }]",
    "patch deployments/scale.apps",
  ],
  ["controllers: { nodeLifecycle: {} }", "controllers: { nodeLifecycle: { dryRun: true } }", "delete pods"],
])("%s has a right that %s lacks", async (more, less, grant) => {
  expect((await printed(more)).grants).toContain(grant);
  expect((await printed(less)).grants).not.toContain(grant);
});

test("the pod gets the configuration as it was understood, without what describes this host", async () => {
  const { of } = await printed(`
    kubeconfig: mine.yaml
    kubelet: { address: 127.0.0.1, ports: 20000-20010 }
    x-shared: &shared { labels: { version: 1.10 }, daemonSets: yes }
    providers: [{ type: simulated, <<: *shared }]
    controllers: { collaSet: }`);
  const input = JSON.parse(of("ConfigMap").data["farlet.json"]);
  expect(input).toEqual({
    stateDir: "/var/lib/farlet",
    monitoring: { listen: "0.0.0.0:9464" },
    kubelet: { ports: "20000-20010" },
    providers: [{ type: "simulated", labels: { version: "1.10" }, daemonSets: true }],
    controllers: { collaSet: null },
  });
  expect((await resolveConfig(input, { ...builtIn, baseDir: dir })).controllers).toHaveLength(1);
  expect(of("Deployment").spec.template.spec.containers[0].image).toBe(defaults.image);
});

test("a provider that needs its host gets an account and no Deployment, and is told why", async () => {
  const { yaml, of } = await printed("providers: [{ type: slurm, workDir: /scratch }]\nadmission:");
  expect(yaml).toMatch(/^# There is no Deployment: the provider slurm runs on its host/);
  expect([of("Deployment"), of("ServiceAccount").metadata]).toEqual([undefined, { namespace: "ops", name: "f" }]);
  expect(of("MutatingWebhookConfiguration").metadata.name).toBe("farlet-slurm");
});

test("--remote with a wrong name is a mistake of the command line", async () => {
  const text = "providers: [{ type: cluster, node: west, kubeconfig: w }]";
  await expect(printed(text, { remote: "east" })).rejects.toMatchObject({
    name: "ConfigError",
    message: "--remote must name one of: west",
  });
});

test("the systemd unit ends farlet alone", () => {
  expect(readFileSync(new URL("../../../deploy/farlet.service", import.meta.url), "utf8")).toMatch(
    /^KillMode=process$/m,
  );
});

test("the gateway writes only its own kind, and reads pods only to follow their addresses", async () => {
  const grants = async (podRanges: string[]) => (await printed("", { gateway: true, podRanges, hubRanges: [] })).grants;
  const plain = await grants([]);
  expect(plain.filter((grant) => !/^(get|list|watch) /.test(grant))).toEqual([
    expect.stringMatching(/^create podgateways/),
    expect.stringMatching(/^update podgateways/),
  ]);
  expect((await grants(["192.168.0.0/16"])).filter((grant) => !plain.includes(grant))).toEqual([
    "list pods",
    "watch pods",
  ]);
});

test.for(["true", "yes", "tools"])(
  "kubelet.relay: %s adds only the right to call the relay's Service",
  async (value) => {
    const grants = async (relay: string) =>
      (await printed(`kubelet: { relay: ${relay} }\nproviders: [{ type: local }]`)).grants;
    const without = await grants("no");
    expect((await grants(value)).filter((grant) => !without.includes(grant))).toEqual([
      "create services/proxy farlet-relay",
    ]);
    await expect(grants("10.0.0.1")).rejects.toThrow("must be true, false, or the namespace of the gateway");
  },
);
