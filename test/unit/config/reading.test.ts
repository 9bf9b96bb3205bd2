import { homedir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { builtIn } from "../../../src/app/built-in.ts";
import { ConfigError, loadConfigFile } from "../../../src/config/file.ts";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { folderWith, load, providers } from "./fixtures.ts";

const entry = async (keys: string) => (await load(`providers: [{ type: fleet, ${keys} }]`)).providers[0]!;

test("defaults are filled in, and a key whose default is empty may be left so", async () => {
  const config = await load("kubelet:\ncontrollers:\nproviders:\n- type: fleet\n  labels:\n");
  expect(config).toEqual({
    input: expect.any(Object),
    baseDir: config.baseDir,
    controllers: [],
    stateDir: join(config.baseDir, "state"),
    kubelet: {
      ports: { first: 10_250, last: 11_249 },
      serverTLSBootstrap: false,
      nodeLeaseDurationMs: 40_000,
      nodeStatusReportFrequencyMs: 300_000,
      startingStatusDelayMs: 2000,
    },
    providers: [{ provider: providers[0], options: { count: 1 }, node: "fleet", labels: {}, daemonSets: false }],
  });
});

test("every key arrives, with paths relative to the file", async () => {
  const config = await load(
    `stateDir: ~/farlet
kubeconfig: ../kube.yaml
context: west
kubelet:
  address: ::1
  listenAddress: 0.0.0.0
  ports: 10300
  clientCAFile: pki/ca
  tlsCertFile: ./pki/cert
  tlsPrivateKeyFile: pki/key
  nodeLeaseDuration: 1m30s
  nodeStatusReportFrequency: 1d
  startingStatusDelay: 0s
controllers: {}
providers:
  - type: fleet
    node: a.example
    labels: { example.com/zone: b }
    taints: [gpu=yes:NoSchedule, "old:NoExecute", { key: k, value: true, effect: PreferNoSchedule }]
    namespaces: [default, 2024]
    daemonSets: true
    outageTolerance: 12h
    capacity: { cpu: 8 }
    delay: 1s
  - { type: bare, taints: [], outageTolerance: unlimited, anything: [1, yes] }
`,
    { "pki/ca": "", "pki/cert": "", "pki/key": "" },
  );
  const { baseDir } = config;
  expect(config).toEqual({
    input: expect.any(Object),
    baseDir,
    controllers: [],
    stateDir: join(homedir(), "farlet"),
    kubeconfig: join(baseDir, "../kube.yaml"),
    context: "west",
    kubelet: {
      address: "::1",
      listenAddress: "0.0.0.0",
      ports: { first: 10_300, last: 10_300 },
      clientCAFile: join(baseDir, "pki/ca"),
      tlsCertFile: join(baseDir, "pki/cert"),
      tlsPrivateKeyFile: join(baseDir, "pki/key"),
      serverTLSBootstrap: false,
      nodeLeaseDurationMs: 90_000,
      nodeStatusReportFrequencyMs: 86_400_000,
      startingStatusDelayMs: 0,
    },
    providers: [
      {
        provider: providers[0],
        options: { count: 1, capacity: { cpu: "8" }, delay: 1000 },
        node: "a.example",
        labels: { "example.com/zone": "b" },
        taints: [
          { key: "gpu", value: "yes", effect: "NoSchedule" },
          { key: "old", effect: "NoExecute" },
          { key: "k", value: "true", effect: "PreferNoSchedule" },
        ],
        namespaces: ["default", "2024"],
        daemonSets: true,
        outageToleranceMs: 43_200_000,
      },
      {
        provider: providers[2],
        options: { anything: [1, "yes"] },
        node: "bare",
        labels: {},
        taints: [],
        daemonSets: false,
        outageToleranceMs: Infinity,
      },
    ],
  });
});

test("the caller's default state folder yields to the file's", async () => {
  const dir = folderWith({ a: "providers: [type: bare]", b: "stateDir: own\nproviders: [type: bare]" });
  const options = { providers, defaults: { stateDir: "/elsewhere" } };
  expect((await loadConfigFile(join(dir, "a"), options)).stateDir).toBe("/elsewhere");
  expect((await loadConfigFile(join(dir, "b"), options)).stateDir).toBe(join(dir, "own"));
});

test("labels keep the text that was written", async () => {
  const written = ["1.10", "007", "0x1F", "1e3", "True", "no", "on", "2024-01-02", "12345678901234567890"];
  const { labels } = await entry(`labels: { ${written.map((text) => `${text}: ${text}`).join(", ")}, empty: }`);
  expect(labels).toEqual({ ...Object.fromEntries(written.map((text) => [text, text])), empty: "" });
});

test("a selector of remote nodes keeps the text that was written, too", async () => {
  const dir = folderWith({
    f: "providers: [{ type: cluster, kubeconfig: k, remoteNodeSelector: { v: 1.10, gpu: true } }]",
  });
  const [{ options }] = (await loadConfigFile(join(dir, "f"), builtIn)).providers;
  expect(options.remoteNodeSelector).toEqual({ v: "1.10", gpu: "true" });
});

test.each([
  ["yes", true],
  ["True", true],
  ["ON", true],
  ["no", false],
  ["FALSE", false],
])("%s is a boolean where one is wanted, and text elsewhere", async (word, value) => {
  const read = await entry(`daemonSets: ${word}, spot: ${word}, region: ${word}, count: "3"`);
  expect(read).toMatchObject({ daemonSets: value, options: { spot: value, region: word, count: 3 } });
});

const clean = "# nœuds\nproviders:\n  - type: fleet\n    count: 3\n    labels: { a: b }\n";

test.each([
  ["CRLF", clean.replaceAll("\n", "\r\n")],
  ["CR", clean.replaceAll("\n", "\r")],
  ["a BOM", `\ufeff${clean}`],
  ["a Latin-1 comment", Buffer.from(clean.replace("œ", "é"), "latin1")],
  ["document markers", `%YAML 1.1\n---\n${clean}---\n`],
  ["JSON", JSON.stringify({ providers: [{ type: "fleet", count: 3, labels: { a: "b" } }] }, null, "\t")],
  [
    "anchors and merge keys",
    `x-l: &l { a: b }\nx-a: &a { type: fleet, count: 1 }\nx-b: &b { type: bare, labels: *l }
providers: [{ count: 3, <<: [*a, *b] }]`,
  ],
])("a file with %s reads like a clean one", async (_, content) => {
  expect((await load(content)).providers).toEqual((await load(clean)).providers);
});

test("a program's configuration is left as it was, and its problems are named by path", async () => {
  const input = { providers: [{ type: "fleet", labels: { n: 1, b: false }, node: undefined }] };
  const copy = structuredClone(input);
  const config = await resolveConfig(input, { baseDir: ".", providers });
  expect(config.providers[0]!.labels).toEqual({ n: "1", b: "false" });
  expect(input).toEqual(copy);
  await expect(
    resolveConfig({ providers: [{ type: "fleet", count: 0 }] }, { baseDir: ".", providers }),
  ).rejects.toThrow(/^providers\[0\]\.count: must be at least 1, not 0$/);
});

test("whatever a key holds, the outcome is a configuration or a ConfigError", async () => {
  const keysOf = (...names: string[]) =>
    fc.dictionary(fc.constantFrom(...names), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 });
  await fc.assert(
    fc.asyncProperty(
      keysOf("stateDir", "context", "controllers", "__proto__"),
      keysOf("address", "ports", "nodeLeaseDuration", "constructor"),
      keysOf("node", "labels", "taints", "namespaces", "outageTolerance", "count", "capacity", "queue"),
      async (top, kubelet, keys) => {
        const input = { ...top, kubelet, providers: [{ type: "fleet", ...keys }] };
        const outcome = await resolveConfig(input, { baseDir: ".", providers }).catch((error) => error);
        if (outcome instanceof Error) expect(outcome).toBeInstanceOf(ConfigError);
        else expect(outcome.providers).toHaveLength(1);
      },
    ),
    { numRuns: 300 },
  );
});
