// A workstation that offers only SSH, as a `local` node.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { Pod } from "../../src/kube/api/types.ts";
import { cluster, temporaryDir } from "../support/cluster.ts";
import { outputOf } from "../support/container-fixture.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { FarletProcess, runFarlet } from "../support/farlet.ts";
import { callApi, curlImage, webServer, webService } from "../support/pod-network.ts";
import { firstContainer } from "../support/pods.ts";
import { killOn, siteHome, useSshHost } from "../support/ssh-site.ts";

describe.skipIf(missingForFarHost() && !process.env.CI)("a plain host over SSH", () => {
  const node = useSshHost();
  let [client, image] = [undefined as unknown as Pod, ""];
  const run = async (script: string) => {
    const { stdout, stderr } = await node.pods.tryKubectl(["exec", "client", "--", "sh", "-c", script]);
    return (stdout + stderr).trim();
  };
  const works = async () => {
    await eventually(() => run("curl -sS -m 5 http://web:8080/cgi-bin/who")).toBe(`web ${client.status!.podIP}`);
    await eventually(() => run(callApi("kubernetes.default.svc"))).toContain('"kind": "APIVersions"');
  };
  const conditions = () => node.pods.kubectl(["get", "node", node.node, "-o", "jsonpath={.status.conditions}"]);

  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(node.farlet.log.slice(-6000))));
  beforeAll(async () => {
    image = await curlImage(node);
    await node.pods.kubectl(["apply", "-f", "-"], { input: webService("web", { app: "web" }) });
    await node.pods.apply("web", { containers: [webServer(node)] }, { labels: { app: "web" } });
    await node.pods.apply("client", { containers: [node.shell("until [ -e /end ]; do sleep 1; done", { image })] });
    [, client] = await Promise.all(["web", "client"].map((name) => node.pods.ready(name)));
  });

  test("its pods call their Service and the API server over one connection, and lie in the user's home", async () => {
    await works();
    expect(node.site.relay.connections).toBe(1);
    expect(node.site.host.exec("sh", "-c", `ls ${siteHome}/.local/state/farlet/*/pods`)).toContain(client.metadata.uid);
    expect(existsSync(`${node.farlet.stateDir}/providers/${node.node}/pods`)).toBe(false);
  });

  test("a pod on the host's network has that host's address, and reaches the API server through farlet", async () => {
    const script = `${callApi()} | grep -c APIVersions`;
    expect(await outputOf(node, "hosted", script, { image }, { hostNetwork: true })).toBe("1\n");
    expect((await node.pods.get("hosted"))?.status?.podIP).toBe(node.site.host.address);
  });

  test("doctor checks that host", async () => {
    const { stdout } = await runFarlet("doctor", "-c", node.farlet.file);
    for (const subject of ["ssh +logged in as me", "container", "pod network", "Secrets"])
      expect(stdout).toMatch(new RegExp(`^ok +${node.node}: ${subject}`, "m"));
    expect(stdout).toContain("No check failed");
  });

  test("doctor and dev name a workDir that cannot be made, once", async () => {
    const config = JSON.parse(readFileSync(node.farlet.file, "utf8"));
    const [dir, providers] = [temporaryDir(), [{ ...config.providers[0], workDir: "/mnt/nobody/farlet" }]];
    const file = join(dir, "farlet.json");
    writeFileSync(file, JSON.stringify({ kubeconfig: config.kubeconfig, providers }));
    const words = /cannot use me@site: its workDir \/mnt\/nobody\/farlet is of no use: .*Permission denied/g;
    expect((await runFarlet("doctor", "-c", file)).stdout.match(words)).toHaveLength(1);
    const { code, stderr } = await runFarlet("dev", "-c", file, "--dir", dir);
    expect([code, stderr.match(words)?.length]).toEqual([1, 1]);
  });

  test("while the link is down the node says so, and a pod that ends keeps its exit code and log", async () => {
    const { relay, host } = node.site;
    const script = `echo first; until ! curl -sk -m 2 https://kubernetes.default.svc >/dev/null; do sleep 0.1; done
      curl -sS http://web:8080/cgi-bin/who; exit 7`;
    await node.pods.apply("ends", { restartPolicy: "Never", containers: [node.shell(script, { image })] });
    const { metadata, status } = await node.pods.ready("ends");
    await eventually(async () => (await node.pods.get("ends"))?.spec.tolerations).not.toEqual(
      expect.arrayContaining([expect.objectContaining({ tolerationSeconds: 300 })]),
    );
    relay.isDown = true;
    relay.cut();
    await eventually(conditions).toContain("cannot reach me@site over SSH");
    const record = `cat ${siteHome}/.local/state/farlet/*/pods/${metadata.uid}/status.json`;
    await eventually(() => JSON.parse(host.exec("sh", "-c", record)).finished).toBe(true);
    relay.isDown = false;
    expect(firstContainer(await node.pods.phase("ends", "Failed"))?.state?.terminated?.exitCode).toBe(7);
    expect(await node.pods.logs("ends")).toBe(`first\nweb ${status!.podIP}\n`);
  });

  test("pods are followed again after the far side and farlet were killed, and none is restarted", async () => {
    expect(killOn(node.site.host, /\/site-\w+\.cjs/)).toBeGreaterThan(0);
    await works();
    await node.farlet.kill();
    await node.farlet.start();
    await works();
    expect(killOn(node.site.host, /\/site-\w+\.cjs/)).toBeGreaterThan(0);
    await works();
    expect(firstContainer(await node.pods.get("web"))?.restartCount).toBe(0);
    await node.pods.tryKubectl(["exec", "client", "--", "touch", "/end"]);
    await node.pods.until("client", (pod) => firstContainer(pod)?.lastState?.terminated);
  });

  test("a second farlet with the same entry is refused, and disturbs nothing", async () => {
    const { providers } = JSON.parse(readFileSync(node.farlet.file, "utf8"));
    const before = node.farlet.log.length;
    await expect(new FarletProcess(cluster, { providers }).start()).rejects.toThrow("another state folder");
    expect(node.farlet.log.slice(before)).not.toContain("has ended");
  });

  test("farlet does not start on another host that answers to the name", async () => {
    await node.farlet.kill();
    node.site.host.exec("hostname", "other");
    await expect(node.farlet.start()).rejects.toThrow(
      /this node's pods are in .* on far, but the entry now leads to .* on other/,
    );
    node.site.host.exec("hostname", "far");
    await node.farlet.start();
  });
});
