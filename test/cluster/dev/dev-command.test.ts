// Runs the built command, as a user does.

import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { isAlive } from "../../../src/host/process-identity.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { dev, printedLines } from "../../support/dev-command.ts";
import { startRegistry } from "../../support/images.ts";
import { processesNaming, withDescendants } from "../../support/processes.ts";

const greeting = "Hello from pod hello on node host";
const answer = (version: number) => `Hello from module greeter, version ${version}\n`;

describe("one folder, across restarts", () => {
  const cwd = temporaryDir();
  const dir = join(cwd, ".farlet");
  const kept = () =>
    ["kubeconfig", "control-plane/cluster.json", "base/ports.json", "base/token"].map((name) =>
      readFileSync(join(dir, name), "utf8"),
    );

  test("the printed lines work; SIGKILL ends the servers; a restart keeps all; SIGINT leaves no process", async () => {
    const first = dev(cwd);
    await first.says("Ctrl-C stops it");
    expect(first.output.stdout).toContain(greeting);
    expect(statSync(dir).mode & 0o777).toBe(0o700);
    const { shell, printed } = printedLines(first.output.stdout, cwd);
    expect(await printed("get")).toMatch(/node\/host +Ready.*pod\/hello +1\/1 +Running/s);
    expect(await printed("logs")).toBe(`${greeting}\n`);
    expect(await printed("exec")).toMatch(/^Linux /);
    expect(await printed("delete")).toContain("deleted");
    expect(await printed("apply")).toContain("created");
    await expect.poll(() => printed("logs")).toBe(`${greeting}\n`);
    expect(statSync(join(dir, "base/token")).mode & 0o777).toBe(0o600);
    const moduleUrl = /^ {2}curl (.*)/m.exec(first.output.stdout)![1];
    const ask = async () => (await fetch(moduleUrl)).text();
    expect(await ask()).toBe(answer(1));
    expect(await printed("set image")).toContain("updated");
    await expect.poll(ask).toBe(answer(2));
    await expect.poll(() => shell("kubectl logs greeter")).toMatch(/version 2 started.*version 1 stopped/s);
    const rolled = await shell(/^ {2}node .*/m.exec(first.output.stdout)![0]);
    expect(rolled).toMatch(
      /\d+ × Hello from module counter, version 1\n.*\d+ × Hello from module counter, version 2\n/,
    );
    expect(rolled).toContain("No request failed, and the pod is the same one.");
    await shell("kubectl create configmap kept --from-literal=a=b");
    const registry = await startRegistry();
    onTestFinished(registry.stop);
    await shell(`kubectl run plain --image=${(await registry.push("busybox:1")).reference} -- sleep 600`);
    await shell("kubectl wait pod/plain --for=condition=Ready --timeout=120s");
    expect(await shell("kubectl get pod plain -o jsonpath={.spec.nodeName}")).toBe("containers");
    expect(await shell("kubectl exec plain -- hostname")).toBe("plain\n");
    await shell(`kubectl cp ${dir}/control-plane/cluster.json hello-web:/tmp/copied`);
    expect(await shell("kubectl exec hello-web -- grep -c version /tmp/copied")).not.toBe("0\n");
    const exampleUid = () => shell("kubectl get pod hello -o jsonpath={.metadata.uid}");
    const before = { files: kept(), uid: await exampleUid() };
    expect(first.output.stderr).toBe("");

    const refused = await dev(cwd).ended;
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(`in use by process ${first.child.pid}`) });

    const ofFirst = withDescendants([first.child.pid!, ...processesNaming(dir)]);
    expect(processesNaming(`${dir}/control-plane`)).toHaveLength(4);
    first.child.kill("SIGKILL");
    await expect.poll(() => processesNaming(`${dir}/control-plane`)).toEqual([]);

    const second = dev(cwd);
    await second.says("Ctrl-C stops it");
    expect(second.output.stdout).toContain(greeting);
    expect(kept()).toEqual(before.files);
    expect(await ask()).toBe(answer(1));
    expect(await shell("kubectl get configmap kept -o jsonpath={.data.a}")).toBe("b");
    expect(await exampleUid()).not.toBe(before.uid);

    await shell(
      "kubectl run hello2 --image=none --restart=Never " +
        `--overrides='{"spec":{"nodeName":"host"}}' --command -- sh -c 'echo $$$$; exec sleep 600'`,
    );
    await expect.poll(() => shell("kubectl logs hello2")).toMatch(/^\d+\n/);
    const podProcess = Number(await shell("kubectl logs hello2"));
    const ofSecond = withDescendants([second.child.pid!, podProcess, ...processesNaming(dir)]);
    expect(ofSecond.map(({ pid }) => pid)).toContain(podProcess);
    second.child.kill("SIGINT");
    expect((await second.ended).code).toBe(0);
    expect([...ofFirst, ...ofSecond].filter(isAlive)).toEqual([]);
  });

  test("with -c, --once waits for the file's nodes only, and runs no example", async () => {
    const config =
      "kubeconfig: elsewhere\nkubelet: { address: 127.0.0.9 }\nproviders: [{ type: simulated, count: 2, node: sim }]";
    writeFileSync(join(cwd, "farlet.yaml"), config);
    const { code, stdout } = await dev(cwd, "--once", "-c", "farlet.yaml").ended;
    expect(stdout).toContain("2 nodes are Ready: sim-0, sim-1.");
    expect(stdout).not.toContain("example");
    expect(code).toBe(0);
    expect(existsSync(join(cwd, "state"))).toBe(false);
  });
});

test("--once shows the example's output, and leaves no process", async () => {
  const cwd = temporaryDir();
  const ended = await dev(cwd, "--once", "--dir", "my cluster").ended;
  expect(ended).toEqual({ code: 0, stdout: expect.stringContaining(greeting), stderr: "" });
  expect(ended.stdout).toContain(answer(1));
  expect(processesNaming(cwd)).toEqual([]);
});

test("a server that dies ends the command with the end of its log; then --once fails with its example", async () => {
  const cwd = temporaryDir();
  const running = dev(cwd);
  await running.says("Ctrl-C stops it");
  const { shell } = printedLines(running.output.stdout, cwd);
  await shell("kubectl label namespace default pod-security.kubernetes.io/enforce=restricted");
  const all = withDescendants([running.child.pid!, ...processesNaming(cwd)]);
  process.kill(processesNaming(`${cwd}/.farlet/control-plane/scheduler.kubeconfig`)[0], "SIGKILL");
  const died = await running.ended;
  expect(died.stderr).toMatch(/kube-scheduler ended with signal SIGKILL\. The end of .*kube-scheduler\.log:\n./);
  expect(died.code).toBe(1);
  expect(all.filter(isAlive)).toEqual([]);

  const failed = await dev(cwd, "--once").ended;
  expect(failed).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/the example failed: .*violates PodSecurity/),
  });
});

test("SIGINT during the start leaves no process, and --once has then not succeeded", async () => {
  const cwd = temporaryDir();
  const running = dev(cwd, "--once");
  await expect.poll(() => processesNaming(`${cwd}/.farlet/control-plane/pki/api-server.crt`)).toHaveLength(1);
  const all = withDescendants([running.child.pid!]);
  running.child.kill("SIGINT");
  expect(await running.ended).toMatchObject({ code: 130, stderr: "" });
  expect(all.filter(isAlive)).toEqual([]);
});

test("a wrong configuration is told before anything is made", async () => {
  const cwd = temporaryDir();
  writeFileSync(join(cwd, "farlet.yaml"), "providers:\n  - { type: simulated, cuont: 2 }\n");
  const ended = await dev(cwd, "-c", "farlet.yaml").ended;
  expect(ended).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining("farlet.yaml:2:") });
  expect(existsSync(join(cwd, ".farlet"))).toBe(false);
});
