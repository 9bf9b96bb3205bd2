import { join } from "node:path";
import { expect, test } from "vitest";
import { loadConfigFile } from "../../../src/config/file.ts";
import { folderWith, providers, refusal } from "./fixtures.ts";

test.each([
  ["statedir: x", '1:1: statedir: unknown key; did you mean "stateDir"?'],
  ["stateDir: f.yaml", "1:11: stateDir: DIR/f.yaml is not a folder"],
  ["stateDir: ''", "1:1: stateDir: must not be empty"],
  ["address: 127.0.0.1", "1:1: address: unknown key here; it belongs under kubelet"],
  ["labels: {}", "1:1: labels: unknown key here; it belongs in an entry of providers"],
  ["count: 1", "1:1: count: unknown key here; it belongs in a provider of type fleet"],
  [
    "zzz:",
    "1:1: zzz: unknown key; the keys here are stateDir, kubeconfig, context, kubelet, providers, admission, storage, monitoring and controllers",
  ],
  ["kubelet: { stateDir: x }", "1:12: kubelet.stateDir: unknown key here; it belongs at the top level"],
  ["kubelet: { ports:1 }", '1:12: kubelet["ports:1"]: unknown key; put a space after the colon'],
  ["kubelet: { clientCA: x }", '1:12: kubelet.clientCA: unknown key; did you mean "clientCAFile"?'],
  ["kubelet: yes", '1:10: kubelet: must be a map of keys, not "yes"'],
  ["kubelet: { address: here }", '1:21: kubelet.address: must be an IP address such as 127.0.0.1, not "here"'],
  ["kubelet: { address: 0.0.0.0 }", "1:21: kubelet.address: must be one that can be dialled; to bind them all"],
  ["kubelet: { ports: 9-1 }", "1:19: kubelet.ports: the range runs backwards; write 1-9"],
  ["kubelet: { ports: [1, 9] }", "1:12: kubelet.ports: must be a port or a range such as 10250-11249"],
  ["kubelet: { nodeLeaseDuration: 40 }", "1:31: kubelet.nodeLeaseDuration: 40 has no unit; write 40s for seconds"],
  ["kubelet: { nodeLeaseDuration: 0s }", "1:31: kubelet.nodeLeaseDuration: must be at least 1s"],
  ["kubelet: { clientCAFile: ca }", "1:26: kubelet.clientCAFile: DIR/ca does not exist"],
  ["kubelet: { clientCAFile: . }", "1:26: kubelet.clientCAFile: DIR is not a file"],
  ["kubelet: { tlsCertFile: f.yaml }", "1:25: kubelet.tlsCertFile: needs tlsPrivateKeyFile as well"],
  [
    "kubelet: { tlsCertFile: f.yaml, serverTLSBootstrap: yes }",
    "1:25: kubelet.tlsCertFile: cannot be set with serverTLSBootstrap",
  ],
  ["admission: { prot: 1 }", 'admission.prot: unknown key; did you mean "port"?'],
  ["admission: { port: 70000 }", "admission.port: must be at most 65535"],
  ["admission: { address: 0.0.0.0 }", "admission.address: must be one that can be dialled"],
  ["admission: { url: 'https://a/b', port: 1 }", "admission.url: must be an https URL with no path"],
  ["admission: { url: 'https://a' }", "admission.url: needs port as well"],
  ["storage: { className: a }", "storage.path: is required"],
  ["storage: { path: f.yaml }", "storage.path: DIR/f.yaml is not a folder"],
  ["storage: { path: v, reclaimPolicy: Recycle }", "storage.reclaimPolicy: must be"],
  ["controllers: { podCidr: }", "1:16: controllers.podCidr: unknown key"],
  [
    "controllers: { podCIDR: { clusterCIDRs: [10.0.0.0/25] } }",
    "controllers.podCIDR: nodeMaskSizeIPv4 must be from 25 to 32",
  ],
  ["controllers: { nodeLifecycle: { gracePeriod: 1s } }", "needs every gracePeriod to be at least the monitorPeriod"],
])("%s", async (line, message) => {
  expect(await refusal(`${line}\nproviders: [type: bare]\n`)).toEqual([expect.stringContaining(message)]);
});

test.each([
  ["cuont: 3", '3:3: providers[0].cuont: unknown key; did you mean "count"?'],
  ["lables: {}", '3:3: providers[0].lables: unknown key; did you mean "labels"?'],
  ["queue: { partition: a, partiton: b }", 'queue.partiton: unknown key; did you mean "partition"?'],
  ["partition: a", "unknown key here; it belongs under queue in a provider of type fleet"],
  ["runtime: process", "unknown key here; it belongs in a provider of type machine"],
  ["queue: {}", "3:3: providers[0].queue.partition: is required, and must be text"],
  ["count: many", '3:10: providers[0].count: must be a number, not "many"'],
  ["count: yes", 'count: must be a number, not "yes"'],
  ["count: 1.5", "count: must be a whole number, not 1.5"],
  ["count: '0'", "count: must be at least 1, not 0"],
  ["capacity: { memory: 16GB }", '3:23: providers[0].capacity.memory: "16GB" is not a quantity'],
  ["capacity: { cpu: -1 }", "capacity.cpu: must not be negative"],
  ["delay: 5 min", 'delay: "5 min" is not a duration'],
  ["node: My_Node", '3:9: providers[0].node: "My_Node" is not a valid node name'],
  ["labels: { a b: c }", '3:13: providers[0].labels["a b"]: "a b" is not a valid key'],
  ["labels: { a: b c }", '3:16: providers[0].labels.a: "b c" is not a valid value'],
  ["labels: { a: -1 }", 'labels.a: "-1" is not a valid value'],
  ["labels: [a=b]", "labels: must be a map of keys, not a list"],
  ["taints: [a=b]", '3:12: providers[0].taints[0]: "a=b" is not a taint; write key=value:Effect'],
  ["taints: [a:noschedule]", 'not "noschedule"; did you mean "NoSchedule"?'],
  ["taints: [key: a]", 'taints[0].effect: is required, and must be "NoSchedule", "PreferNoSchedule" or "NoExecute"'],
  ["taints: [{ key: a, valeu: b, effect: NoExecute }]", 'taints[0].valeu: unknown key; did you mean "value"?'],
  ["taints: [a=1:NoExecute, a=2:NoExecute]", "3:27: providers[0].taints[1]: repeats the key and effect a:NoExecute"],
  ["namespaces: default", 'namespaces: must be a list, not "default"; write [default]'],
  ["namespaces: []", "namespaces: is empty, so no pod would run"],
  ["namespaces: [A]", 'namespaces[0]: "A" is not a valid namespace'],
  ["daemonSets: maybe", 'daemonSets: must be true or false, not "maybe"'],
  ["outageTolerance: forever", 'outageTolerance: must be "unlimited" or a duration such as 12h, not "forever"'],
  ["outageTolerance: 300", "outageTolerance: 300 has no unit; write 300s"],
  ["count: 1\n  count: 2", '4:3: duplicate key "count"; it is already set on line 3'],
])("an entry with %s", async (line, message) => {
  expect(await refusal(`providers:\n- type: fleet\n  ${line}\n`)).toEqual([expect.stringContaining(message)]);
});

const aliases = Array.from({ length: 9 }, (_, i) => `x-${i + 1}: &a${i + 1} [${`*a${i}, `.repeat(9)}]`).join("\n");

test.each([
  ["nothing", "", "1:1: providers: there is nothing to run"],
  ["no entries", "# none\nproviders:", "2:1: providers: there is nothing to run"],
  ["a misspelt section", "provider: [type: bare]", '1:1: provider: unknown key; did you mean "providers"?'],
  ["a list", "- type: bare", '1:1: the configuration must be a map of keys such as "providers:", not a list'],
  ["no dash", "providers:\n  type: bare", 'providers: must be a list, not a map; begin each item with "- "'],
  [
    "a bare name",
    "providers: [fleet]",
    '1:13: providers[0]: must be a map of keys such as { type: fleet }, not "fleet"',
  ],
  ["no type", "providers:\n- node: a", "2:3: providers[0].type: is required"],
  ["a number as type", "providers: [type: 1]", "1:19: providers[0].type: must name a provider, not 1"],
  ["a required key missing", "providers: [type: machine]", 'runtime: is required, and must be "process" or "sandbox"'],
  ["a wrong choice", "providers: [{ type: machine, runtime: proces }]", 'not "proces"; did you mean "process"?'],
  [
    "a shared node",
    "providers:\n- type: bare\n- { type: fleet, node: bare }",
    '3:24: providers[1].node: providers[0] already has the node "bare"',
  ],
  ["a merged mistake", "x-a: &a\n  count: 0\nproviders: [{ type: fleet, <<: *a }]", "3:13: providers[0].count: must"],
  ["a tab", "providers:\n\t- type: bare", "2:1: YAML does not allow a tab as indentation; use spaces"],
  ["an open bracket", "providers: [type: bare", "1:23: invalid YAML: flow sequence"],
  ["bad indentation", "stateDir: a\n  context: b", '1:11: invalid YAML: a value cannot hold ": "'],
  ["a fence", "```yaml\nstateDir: a\n```", "1:1: this is a Markdown fence"],
  ["a C comment", '// mine\n{ "stateDir": "a" }', '1:1: invalid YAML: a comment begins with "#"'],
  ["a no-break space", "stateDir:\u00a0a\ncontext: b", "1:1: invalid YAML: this line has a no-break space"],
  ["an unknown tag", "stateDir: !env HOME", "1:11: invalid YAML: unresolved tag: !env"],
  ["a template", "stateDir: {{ dir }}", "1:12: a key must be plain text"],
  ["two documents", "stateDir: a\n---\ncontext: b", "2:1: a second YAML document begins here"],
  ["an unknown alias", "stateDir: *a", "1:11: *a refers to no anchor"],
  ["a circular alias", "x-a: &a [*a]", "1:10: *a refers to no anchor"],
  ["a merge of text", "<<: a", "Merge sources must be maps"],
  ["aliases that multiply", `x-0: &a0 [a]\n${aliases}`, "Excessive alias count"],
  ["nesting", `a: ${"[".repeat(40)}${"]".repeat(40)}`, "nested more than 32 deep"],
  ["nesting deeper than the stack", `a: ${"[".repeat(20_000)}${"]".repeat(20_000)}`, "nested more than 32 deep"],
  ["too many bytes", "#".repeat(2 ** 20 + 1), "larger than 1 MiB"],
  ["Latin-1", Buffer.from("stateDir: é", "latin1"), "1:11: this text is not UTF-8"],
  ["UTF-16", Buffer.from("\ufeffstateDir: a", "utf16le"), "it is not text in UTF-8; save it as UTF-8"],
  ["too many aliases", `x-a: &a a\nx-b: [${"*a, ".repeat(1001)}]`, "more than 1000 aliases"],
  ["UTF-16 and no mark", Buffer.from("stateDir: a", "utf16le"), "save it as UTF-8"],
])("a file with %s", async (_, content, message) => {
  expect(await refusal(content)).toEqual([expect.stringContaining(message)]);
});

test("all problems are told at once, in the file's order", async () => {
  const lines = await refusal(
    `providers:
- { type: flet, node: A }
- { type: fleet, count: 0, daemonSets: 2, spot: yes }
kubelet: { ports: 0, clientCAFile: ca }
context: a
context: b`.replaceAll("\n", "\r\n"),
  );
  expect(lines.map((line) => line.split(": ")[0])).toEqual(["2:11", "2:23", "3:25", "3:40", "4:19", "4:36", "6:1"]);
});

test("a missing file and a folder are named", async () => {
  const dir = folderWith({});
  await expect(loadConfigFile(join(dir, "x"), { providers })).rejects.toThrow(
    `${dir}/x: the configuration file does not exist`,
  );
  await expect(loadConfigFile(dir, { providers })).rejects.toThrow(`${dir}: the configuration file is a folder`);
});
