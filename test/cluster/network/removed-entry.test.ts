import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { isAlive } from "../../../src/host/process-identity.ts";
import { hubFolders } from "../../../src/pods/protocol/hub.ts";
import { uniqueName } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { hubProcesses, webServer, webService, type NetworkNode } from "../../support/pod-network.ts";
import { freePort } from "../../support/ports.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

function testRemoval(node: NetworkNode, entry: string) {
  const stateFolder = () => join(node.farlet.stateDir, "providers", entry);

  /** Starts farlet without the entry, and gives what is left of its hub at any later time. */
  async function removeEntry() {
    const { farlet } = node;
    const processes = Object.entries(hubProcesses(farlet.stateDir, entry));
    const folder = hubFolders(join(stateFolder(), "network")).inMemory;
    const config = readFileSync(farlet.file, "utf8");
    const providers = [{ type: "simulated", node: uniqueName("other") }];
    await farlet.kill("SIGTERM");
    writeFileSync(farlet.file, JSON.stringify({ ...JSON.parse(config), providers }));
    onTestFinished(async () => {
      await farlet.kill("SIGTERM");
      writeFileSync(farlet.file, config);
      await farlet.start();
    });
    await farlet.start();
    expect(farlet.log).toContain("no longer configured");
    return () => [...processes.flatMap(([name, one]) => (isAlive(one!) ? name : [])), ...[folder].filter(existsSync)];
  }

  test("the pods of a removed entry keep their Services, and its hub ends with the last of them", async () => {
    const hostPort = await freePort();
    const ports = [{ name: "http", containerPort: 80, hostPort, hostIP: "127.0.0.1" }];
    const server = webServer(node, { ports });
    const relay = String.raw`printf '#!/bin/sh\nprintf "\\r\\n"; wget -qO- http://web:8080/cgi-bin/who' >/www/cgi-bin/relay`;
    const end = String.raw`printf '#!/bin/sh\nprintf "\\r\\n"; touch /www/end' >/www/cgi-bin/end`;
    const script = `mkdir -p /www/cgi-bin; ${relay}; ${end}; chmod +x /www/cgi-bin/*
      "$@" & until [ -e /www/end ]; do sleep 0.1; done`;
    const command = ["sh", "-c", script, "sh", ...(server.command ?? []), ...(server.args ?? [])];
    await node.pods.kubectl(["apply", "-f", "-"], { input: webService("web", { app: "web" }) });
    const containers = [{ ...server, command, args: [] }];
    await node.pods.apply("last", { restartPolicy: "Never", containers }, { labels: { app: "web" } });
    await node.pods.ready("last");
    const call = (path: string) =>
      fetch(`http://127.0.0.1:${hostPort}/cgi-bin/${path}`).then((answer) => answer.text(), String);
    await eventually(() => call("relay")).toMatch(/^last /);

    const remains = await removeEntry();
    expect(await call("relay")).toMatch(/^last /);
    expect(remains()).toContain("hub");
    await call("end");
    await eventually(remains).toEqual([]);
  });

  test("the hub of a removed entry goes with the entry's state folder", async () => {
    await node.pods.apply("stays", { terminationGracePeriodSeconds: 1, containers: [node.shell("sleep 3600")] });
    await node.pods.ready("stays");
    const remains = await removeEntry();
    expect(remains()).toContain("hub");
    rmSync(stateFolder(), { recursive: true });
    await eventually(remains).toEqual([]);
  });
}

describe("local", () => {
  const node = useContainerNode();
  testRemoval(node, node.node);
});

describe("slurm", () => {
  const node = useSlurmNode({ unwatched: true });
  testRemoval(node, node.prefix);
});
