// The job is on another host than farlet, which shares only its files.

import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost, slurmWithFarHost } from "../support/far-host.ts";
import { needs } from "../support/interop.ts";
import { freePort } from "../support/ports.ts";
import { useSlurmNode } from "../support/slurm-node.ts";

const missing = missingForFarHost();

describe("a pod on another host", () => {
  const node = missing ? undefined : useSlurmNode({ startSlurm: slurmWithFarHost, partition: "far" });

  test.for([false, true])(
    "is reached by logs, exec, port-forward, probes and updates, with hostNetwork %s",
    async (hostNetwork, context) => {
      needs(context, missing);
      const { pods, slurm } = node!;
      const port = await freePort();
      await pods.kubectl(["create", "configmap", "m", "--from-literal=k=old"]);
      const script = `echo "at $IP"; trap exit TERM; nc -ll -p ${port} -e tr a-z A-Z & wait`;
      const container = node!.shell(script, {
        env: [{ name: "IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } }],
        readinessProbe: { tcpSocket: { port } },
        volumeMounts: [{ name: "m", mountPath: "/m" }],
      });
      await pods.apply("far", {
        hostNetwork,
        containers: [container],
        volumes: [{ name: "m", configMap: { name: "m" } }],
      });
      const pod = await pods.ready("far");
      const address = pod.status?.podIP;
      expect([pod.metadata.annotations?.["slurm.farlet.io/host"], address === slurm.far.address]).toEqual([
        "far",
        hostNetwork,
      ]);
      await expect(once(connect(port, "127.0.0.1"), "connect")).rejects.toThrow("ECONNREFUSED");

      const following = pods.spawnKubectl(["logs", "--follow", "far"]);
      let log = "";
      following.stdout.on("data", (chunk) => (log += chunk));
      await eventually(() => log).toBe(`at ${address}\n`);
      const exec = ["exec", "-i", "far", "--", "sh", "-c", "cat >/proc/1/fd/1; exit 9"];
      expect((await pods.tryKubectl(exec, { input: "from an exec\n" })).code).toBe(9);
      await eventually(() => log).toBe(`at ${address}\nfrom an exec\n`);

      const forwarding = pods.spawnKubectl(["port-forward", "--address=127.0.0.1", "far", `:${port}`]);
      context.onTestFinished(() => void forwarding.kill());
      const [line] = await once(forwarding.stdout, "data");
      const socket = connect({ host: "127.0.0.1", port: Number(/:(\d+) /.exec(line)![1]), allowHalfOpen: true });
      expect(await text(socket.end("hello"))).toBe("HELLO");

      await pods.kubectl(["patch", "configmap", "m", "-p", '{"data":{"k":"new"}}']);
      await eventually(() => pods.kubectl(["exec", "far", "--", "cat", "/m/k"])).toBe("new");
      const [[code]] = await Promise.all([once(following, "close"), pods.kubectl(["delete", "pod", "far"])]);
      expect(code).toBe(0);
      await pods.kubectl(["delete", "configmap", "m"]);
    },
  );
});
