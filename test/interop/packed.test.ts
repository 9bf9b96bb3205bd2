// The packed product, in a project of its own. It runs the examples of 0.1.0 and of its manual as they were released,
// and the built-in providers and controllers as if an outside author had written them.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { temporaryDir } from "../support/cluster.ts";
import { devOf, printedLines } from "../support/dev-command.ts";
import { eventually } from "../support/eventually.ts";
import { startRegistry } from "../support/images.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));
const released = join(root, "test/fixtures/examples-0.1.0");
const project = temporaryDir();
const installed = join(project, "node_modules/farlet");
const farlet = join(installed, "dist/cli/main.js");
const read = (path: string) => readFileSync(join(released, path), "utf8");
const manual = readdirSync(join(released, "manual"));
const isObject = (name: string) => read(`manual/${name}`).startsWith("apiVersion");

async function run(program: string, args: string[], cwd = project) {
  return (await promisify(execFile)(program, args, { cwd, maxBuffer: 2 ** 24 })).stdout;
}

beforeAll(async () => {
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  const packed = await run("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", project], root);
  await run("npm", ["install", `./${packed.trim().split("\n").at(-1)}`]);
  // `farlet dev` runs the examples of its own package.
  cpSync(join(released, "examples"), join(installed, "examples"), { recursive: true });
  cpSync(join(released, "examples"), project, { recursive: true });
  cpSync(join(released, "manual"), project, { recursive: true });
  writeFileSync(join(project, "token"), "a-token-of-some-length\n");
  cpSync(join(project, "timer-provider.js"), join(project, "my-provider.js"));
});

async function session(...args: string[]) {
  const cwd = temporaryDir();
  const running = devOf(farlet, cwd, ...args);
  // Two clusters, Slurm and the examples take minutes on a busy machine.
  await running.says("Ctrl-C stops it", 600_000);
  const { shell } = printedLines(running.output.stdout, cwd);
  const kubeconfig = join(cwd, ".farlet/kubeconfig");
  return { kubeconfig, printed: running.output.stdout, sh: (lines: string) => shell(`cd "${project}"; ${lines}`) };
}

/** Only the registry is another one, since the test reaches no other host. */
async function withOurImage(example: string) {
  const registry = await startRegistry();
  onTestFinished(registry.stop);
  const { reference } = await registry.push("busybox:1");
  writeFileSync(join(project, example), read(`examples/${example}`).replace("image: busybox", `image: ${reference}`));
}

test("the examples of farlet dev run, and the manual's objects are accepted", async () => {
  const { printed, sh } = await session("--with", "slurm,cluster");
  expect(printed).toContain("Hello from pod hello on node host");
  expect(printed).toContain("Hello from module greeter, version 1");
  expect(printed).toContain("Hello from another cluster, behind node west");
  expect(await sh(/^ {2}node .*rollout\.js.*/m.exec(printed)![0])).toContain("No request failed");

  await withOurImage("slurm-hello.yaml");
  await sh("kubectl apply -f collaset.yaml -f slurm-hello.yaml");
  await eventually(() => sh("kubectl logs slurm-hello")).toBe("Hello from a Slurm job\n");
  await eventually(() => sh("kubectl get collaset web -o jsonpath={.status.availableReplicas}")).toBe("4");
  await sh("kubectl delete -f slurm-hello.yaml --grace-period=1");

  for (const name of ["tunnel.yaml", ...manual.filter(isObject)])
    expect(await sh(`kubectl apply --server-side --force-conflicts --dry-run=server -f ${name}`)).toContain("applied");
});

test("the Job of the Slurm guide completes", async () => {
  const scratch = temporaryDir();
  writeFileSync(join(scratch, "hpc.yaml"), read("manual/slurm-guide-1.yaml").replaceAll("/scratch/me", scratch));
  await withOurImage("slurm-job.yaml");
  const { sh } = await session("-c", join(scratch, "hpc.yaml"), "--with", "slurm");
  await sh("kubectl apply -f slurm-job.yaml; kubectl wait job/squares --for=condition=Complete --timeout=5m");
  expect(await sh(`cat ${scratch}/volumes/*/pvc-*/*.txt`)).toBe("0 squared is 0\n1 squared is 1\n2 squared is 4\n");
  await sh("kubectl delete -f slurm-job.yaml");
});

test.for(manual.filter((name) => name.endsWith(".yaml") && !isObject(name)))("%s is a configuration", async (name) => {
  const text = read(`manual/${name}`);
  if (!/^(providers|controllers):/m.test(text))
    writeFileSync(join(project, name), `${text}providers: [{ type: simulated }]\n`);
  expect(await run("node", [farlet, "manifests", "-c", name, "--no-deployment"])).toContain("kind: ClusterRole");
});

test.for([
  ["base-1.js", /^\S+ http:\S+ \d+\n$/],
  ["dev-cluster-3.js", /^$/],
  ["dev-cluster-4.js", /^$/],
  ["node-controller-3.js", /^$/],
] as const)("the program %s runs to its end", async ([name, output]) => {
  expect(await run("node", [name])).toMatch(output);
});

test("the timer runs a pod, and the programs that call start() serve", async () => {
  const { kubeconfig, sh } = await session("-c", join(project, "timer.yaml"));
  await sh("kubectl run tick --image=none --restart=Never --env=SECONDS=1 -- hello");
  await eventually(() => sh("kubectl get pod tick -o jsonpath={.status.phase}")).toBe("Succeeded");
  expect(await sh("kubectl logs tick")).toBe("hello\n");

  await sh(`node ${farlet} manifests --crds | kubectl apply --server-side -f -`);
  for (const [name, lease] of [
    ["collaset-2.js", "controller-collaset"],
    ["node-controller-2.js", "controller-nodelifecycle"],
  ]) {
    const program = startProgram(name, kubeconfig);
    await eventually(() => sh("kubectl get leases -A -o name")).toContain(lease);
    await program.stop();
  }
});

test("the timer runs in a program of its own", async () => {
  writeFileSync(join(project, "empty.yaml"), "providers: [{ type: simulated }]\n");
  const { kubeconfig, sh } = await session("-c", join(project, "empty.yaml"));
  const program = startProgram("writing-a-provider-2.js", kubeconfig);
  await sh("kubectl run tick --image=none --restart=Never -- hello");
  await eventually(() => sh("kubectl get pod tick -o 'jsonpath={.spec.nodeName} {.status.phase}'")).toBe(
    "timers Succeeded",
  );
  expect(await program.stop()).toBe(0);
});

function startProgram(name: string, KUBECONFIG: string) {
  const options = { cwd: temporaryDir(), env: { ...process.env, KUBECONFIG }, stdio: "ignore" } as const;
  const child = spawn("node", [join(project, name)], options);
  const ended = once(child, "close");
  const stop = async () => (child.kill(), (await ended)[0]);
  onTestFinished(stop);
  return { stop };
}

test("the built-in providers and controllers compile outside farlet, and such a copy runs a pod", async () => {
  const own = join(project, "own");
  mkdirSync(own);
  for (const part of ["providers", "controllers"])
    cpSync(join(root, "src", part), join(own, part), { recursive: true });
  for (const file of readdirSync(own, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"))) {
    const text = readFileSync(join(own, file), "utf8");
    writeFileSync(join(own, file), text.replaceAll(/"[./]+exports\/(\w+)\.ts"/g, '"farlet/$1"'));
  }
  const { compilerOptions } = JSON.parse(readFileSync(join(root, "tsconfig.json"), "utf8"));
  const ours = { rootDir: ".", outDir: "../built", declaration: false, typeRoots: [join(root, "node_modules/@types")] };
  writeFileSync(join(own, "tsconfig.json"), JSON.stringify({ compilerOptions: { ...compilerOptions, ...ours } }));
  expect(await run(join(root, "node_modules/.bin/tsc"), [], own).catch(({ stdout }) => stdout)).toBe("");

  writeFileSync(join(project, "copy.js"), 'export { local as default } from "./built/providers/local/provider.js";');
  writeFileSync(join(project, "copy.yaml"), "providers: [{ type: ./copy.js, node: host, runtime: process }]\n");
  const { sh } = await session("-c", join(project, "copy.yaml"));
  await sh("kubectl apply -f hello.yaml");
  await eventually(() => sh("kubectl logs hello")).toBe("Hello from pod hello on node host\n");
  await sh("kubectl delete -f hello.yaml --grace-period=1");
});
