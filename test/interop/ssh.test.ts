// A user's whole job at a site that offers only SSH, while the link and the login host fail in every way.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import * as resources from "../../src/kube/api/resources.ts";
import type { Container, Pod, PodSpec } from "../../src/kube/api/types.ts";
import { claimSpec } from "../support/claims.ts";
import { temporaryDir, uniqueName } from "../support/cluster.ts";
import { outputOf } from "../support/container-fixture.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { runFarlet } from "../support/farlet.ts";
import { callApi, curlImage, webServer, webService } from "../support/pod-network.ts";
import { condition, firstContainer } from "../support/pods.ts";
import { killOn, makeKey, siteHome, useSshSite } from "../support/ssh-site.ts";
import { tcpRelay } from "../support/tcp-relay.ts";

describe.skipIf(missingForFarHost() && !process.env.CI)("over SSH", () => {
  const className = uniqueName("site");
  const node = useSshSite({ storage: { className, path: `${siteHome}/volumes` } });
  let client: Pod;
  const run = async (script: string) => {
    const { stdout, stderr } = await node.pods.tryKubectl(["exec", "client", "--", "sh", "-c", script]);
    return (stdout + stderr).trim();
  };
  const works = async () => {
    await eventually(() => run("curl -sS -m 5 http://web:8080/cgi-bin/who"), 150_000).toBe(
      `web ${client.status!.podIP}`,
    );
    await eventually(() => run(callApi("kubernetes.default.svc"))).toContain('"kind": "APIVersions"');
  };
  const complaints = async () => JSON.stringify((await node.getNode())?.status?.conditions);

  function applyOn(host: string, name: string, container: Container, more: Partial<PodSpec> = {}) {
    const nodeSelector = { "kubernetes.io/hostname": `${node.prefix}-${host}` };
    const spec = { nodeSelector, terminationGracePeriodSeconds: 1, containers: [container], ...more };
    return node.pods.apply(name, spec, { labels: { app: name } });
  }

  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(node.farlet.log.slice(-6000))));
  beforeAll(async () => {
    await node.pods.kubectl(["apply", "-f", "-"], { input: webService("web", { app: "web" }) });
    await applyOn("far", "web", webServer(node));
    await applyOn("farther", "client", node.shell("sleep 3600", { image: await curlImage(node) }));
    [, client] = await Promise.all(["web", "client"].map((name) => node.pods.ready(name)));
  });

  test("pods on two hosts call their Service and the API server, over one connection", async () => {
    await works();
    expect(node.slurm.relay.connections).toBe(1);
    expect(existsSync(siteHome)).toBe(false);
  });

  test("nothing of farlet's kubeconfig is at the site", () => {
    const { kubeconfig } = JSON.parse(readFileSync(node.farlet.file, "utf8"));
    const encoded = JSON.parse(readFileSync(kubeconfig, "utf8")).users[0].user["client-key-data"];
    const search = `cat /dev/shm/*/kubeconfig; grep -rlF -e "$0" -e "$1" /dev/shm ${siteHome} --exclude-dir='kit-*' || true`;
    const found = node.slurm.login.exec("sh", "-c", search, encoded, atob(encoded).split("\n")[1]);
    expect(JSON.parse(found).users).toEqual([{ name: "hub", user: { "as-groups": [], "as-user-extra": {} } }]);
  });

  test("a claim lies at the site, and keeps its data for the next pod", async () => {
    const metadata = { namespace: node.pods.namespace, name: "data" };
    await node.pods.client.create(resources.persistentVolumeClaims, { metadata, spec: claimSpec(className) });
    const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "data" } }];
    const mounted = { volumeMounts: [{ name: "v", mountPath: "/v" }] };
    await outputOf(node, "writer", "echo kept >/v/file", mounted, { volumes });
    expect(await outputOf(node, "reader", "cat /v/file", mounted, { volumes })).toBe("kept\n");
    expect(node.slurm.login.exec("sh", "-c", `cat ${siteHome}/volumes/*/*/file`)).toBe("kept\n");
  });

  test("doctor checks the site, with one login", async () => {
    const before = node.slurm.relay.connections;
    const { stdout } = await runFarlet("doctor", "-c", node.farlet.file);
    for (const subject of ["ssh +logged in as me", "sbatch", "container", "pod network"])
      expect(stdout).toMatch(new RegExp(`^ok +${node.prefix}: ${subject}`, "m"));
    expect(stdout).toContain("No check failed");
    expect(node.slurm.relay.connections).toBe(before + 1);
  });

  test("an unknown host key is refused whatever the configuration says, and an open control socket is used", async ({
    onTestFinished,
  }) => {
    const { relay } = node.slurm;
    const [dir, config] = [temporaryDir(), JSON.parse(readFileSync(node.farlet.file, "utf8"))];
    const usual = readFileSync(config.providers[0].sshConfig, "utf8");
    const sshConfig = (config.providers[0].sshConfig = join(dir, "ssh_config"));
    config.providers[0].storage = undefined;
    writeFileSync(join(dir, "farlet.json"), JSON.stringify(config));
    async function loginWith(lines: string) {
      writeFileSync(sshConfig, `${lines}\n${usual}`);
      return /^.*: ssh .*/m.exec((await runFarlet("doctor", "-c", join(dir, "farlet.json"))).stdout)?.[0];
    }

    expect(await loginWith("UserKnownHostsFile /dev/null\nStrictHostKeyChecking no")).toMatch(
      /^failed.*Host key verification failed/,
    );

    const master = spawn("ssh", ["-F", join(node.near, "ssh_config"), "-MNS", join(dir, "control"), "me@site"], {
      stdio: "ignore",
    });
    onTestFinished(() => {
      master.kill();
    });
    await eventually(() => existsSync(join(dir, "control"))).toBe(true);
    const before = relay.connections;
    expect(await loginWith(`ControlPath ${dir}/control\nPubkeyAuthentication no`)).toMatch(/^ok.*logged in as me/);
    expect(relay.connections).toBe(before);
  });

  test("an image whose transfer is cut goes on where it was", async () => {
    const [{ relay }, size] = [node.slurm, 40 * 2 ** 20];
    const { reference: image } = await node.registry.push("large:1", {
      files: { "/data": { content: randomBytes(size) } },
    });
    const before = relay.sentBytes;
    relay.cutAtBytes = before + 0.75 * size;
    expect(await outputOf(node, "large", "wc -c </data", { image })).toBe(`${size}\n`);
    expect(relay.cutAtBytes).toBe(Infinity);
    expect(relay.sentBytes - before).toBeLessThan(1.5 * size);
  });

  test("an image whose registry the site reaches is pulled there", async ({ onTestFinished }) => {
    const [{ relay, login, nearAddress }, size] = [node.slurm, 10 * 2 ** 20];
    const { reference } = await node.registry.push("own:1", { files: { "/data": { content: randomBytes(size) } } });
    const registry = await tcpRelay(
      { host: "127.0.0.1", port: Number(new URL(`http://${reference}`).port) },
      nearAddress,
    );
    onTestFinished(registry.stop);
    login.exec("ip", ...`rule add to ${nearAddress} ipproto tcp dport ${registry.port} lookup main`.split(" "));
    const config = JSON.parse(readFileSync(node.farlet.file, "utf8"));
    config.providers[0].images = { insecureRegistries: [nearAddress] };
    writeFileSync(node.farlet.file, JSON.stringify(config));
    await node.farlet.kill();
    await node.start();
    const before = relay.sentBytes;
    expect(await outputOf(node, "own", "wc -c </data", { image: `${nearAddress}:${registry.port}/own:1` })).toBe(
      `${size}\n`,
    );
    expect(relay.sentBytes - before).toBeLessThan(size / 2);
  });

  test("while the link is down the node says so, Services work on, and a job that ends keeps its exit code and log", async () => {
    const { relay } = node.slurm;
    await works();
    const script = `echo first; until ! curl -sk -m 2 https://kubernetes.default.svc >/dev/null; do sleep 0.1; done
      curl -sS http://web:8080/cgi-bin/who; exit 7`;
    await applyOn("farther", "ends", node.shell(script, { image: await curlImage(node) }), { restartPolicy: "Never" });
    const [id, { status }] = [await node.jobOf("ends"), await node.pods.ready("ends")];
    relay.isDown = true;
    relay.cut();
    await eventually(complaints).toContain("cannot reach me@site over SSH");
    await eventually(() => node.slurm.stateOf(id)).toMatch(/COMPLETED|FAILED/);
    relay.isDown = false;
    const pod = await node.pods.phase("ends", "Failed");
    expect(firstContainer(pod)?.state?.terminated?.exitCode).toBe(7);
    expect(await node.pods.logs("ends")).toBe(`first\nweb ${status!.podIP}\n`);
    expect(await node.jobsFor(pod)).toHaveLength(1);
  });

  test("pods go on when all the user's processes on the login host are killed, and when another host answers", async () => {
    const { relay, login, login2 } = node.slurm;
    expect(killOn(login)).toBeGreaterThan(0);
    await works();
    relay.to = { host: login2.address, port: 22 };
    expect(killOn(login)).toBeGreaterThan(0);
    await works();
    expect(await outputOf(node, "after", "echo runs")).toBe("runs\n");
    expect(firstContainer(await node.pods.get("web"))?.restartCount).toBe(0);
  });

  test("a refused login is not repeated until the key changes", async () => {
    const { relay, files } = node.slurm;
    makeKey(join(node.near, "key"));
    const before = relay.connections;
    relay.cut();
    await eventually(complaints).toContain("Permission denied (publickey)");
    await applyOn("far", "waits", node.shell("true"), { restartPolicy: "Never" });
    await eventually(async () => JSON.stringify((await node.pods.get("waits"))?.status)).toMatch(/Unschedulable|SSH/);
    expect(relay.connections).toBe(before + 1);
    appendFileSync(join(files, "authorized_keys"), makeKey(join(node.near, "new")));
    for (const end of [".pub", ""]) renameSync(join(node.near, `new${end}`), join(node.near, `key${end}`));
    await node.pods.phase("waits", "Succeeded");
    await eventually(async () => condition(await node.getNode(), "Ready")?.status).toBe("True");
  });
});
