// Calls Kubernetes's test program. It starts in about a second, so each test gets a process, a log and a limit.

import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runProgram } from "../../../src/dev/run-program.ts";
import { spawnGuarded } from "../../../src/host/guarded-process.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import { groupOf } from "../groups.ts";
import { programsDir } from "../programs.ts";

interface SpecReport {
  ContainerHierarchyTexts: string[] | null;
  LeafNodeText: string;
  LeafNodeType: string;
  State: string;
  Failure?: { Message: string };
}

const program = join(programsDir(), "e2e.test");
const flags = [
  `--kubeconfig=${cluster.kubeconfig}`,
  `--kubectl-path=${cluster.kubectlPath}`,
  "--provider=skeleton",
  "--ginkgo.no-color",
];

/** There is also a flag for the list of registries, but it is read too late. */
const envWith = (registries?: string) => ({ ...process.env, KUBE_TEST_REPO_LIST: registries });

const ask = (args: string[], registries?: string) =>
  runProgram(program, [...flags, ...args], { env: envWith(registries), timeoutMs: 120_000, signal: undefined });

function readReport(path: string) {
  const specs: SpecReport[] = JSON.parse(readFileSync(path, "utf8"))[0].SpecReports;
  const nameOf = (spec: SpecReport) => [...(spec.ContainerHierarchyTexts ?? []), spec.LeafNodeText].filter(Boolean);
  return new Map(specs.filter((spec) => spec.LeafNodeType === "It").map((spec) => [nameOf(spec).join(" "), spec]));
}

export async function listImages(registries: string) {
  return (await ask(["--list-images"], registries)).trim().split("\n");
}

export async function listTests() {
  const report = join(temporaryDir(), "report.json");
  await ask(["--ginkgo.dry-run", `--ginkgo.json-report=${report}`]);
  return [...readReport(report).keys()].filter((name) => groupOf(name)).sort();
}

/** `failure` is undefined only if the test passed: one that skips itself has shown nothing. */
export async function runTest(name: string, options: { registries: string; seconds: number; log: string }) {
  const report = join(temporaryDir(), "report.json");
  const args = [
    "--ginkgo.v",
    "--ginkgo.silence-skips",
    `--ginkgo.focus=${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`,
    `--ginkgo.timeout=${options.seconds}s`,
    `--ginkgo.json-report=${report}`,
  ];
  const output = openSync(options.log, "w");
  const { how } = await spawnGuarded(program, [...flags, ...args], { env: envWith(options.registries), output }).ended;
  closeSync(output);
  const log = readFileSync(options.log, "utf8");
  const spec = existsSync(report) ? readReport(report).get(name) : undefined;
  if (!spec) throw new Error(`the test program ended with ${how}, and no report of ${name}: ${log.slice(-2000)}`);
  const failure = spec.State === "passed" ? undefined : `${spec.State}: ${spec.Failure?.Message ?? ""}`;
  return { failure, namespaces: log.match(/(?<=Destroying namespace ")[^"]+/g) ?? [] };
}
