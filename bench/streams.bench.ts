// Bulk data through kubectl, to a container on `local` and to one on a real kubelet, in turns. Needs root.

import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { temporaryDir } from "../test/support/cluster.ts";
import { eventually } from "../test/support/eventually.ts";
import { shell } from "../test/support/pods.ts";
import { freePort } from "../test/support/ports.ts";
import { besideKubelet } from "./support/beside-kubelet.ts";
import { median, seconds, summarize } from "./support/figures.ts";
import { rounds, size } from "./support/size.ts";

const megabytes = size("MEGABYTES", 128, 1);
/** Below the size at which a log is rotated. */
const logLines = Math.min(8, megabytes) * 10_000;

test("streams beside a real kubelet", async (context) => {
  const { farlet, pods, image } = await besideKubelet(context);
  const input = Buffer.alloc(megabytes * 1e6, "data");
  const [file, port] = [join(temporaryDir(), "data"), await freePort()];
  writeFileSync(file, input);
  const script = `yes ${"x".repeat(49)} | head -${logLines}; nc -ll -p ${port} -e head -c ${input.length} /dev/zero & trap exit TERM; wait`;
  const nodes = ["farlet", "kubelet"];
  for (const node of nodes) {
    await pods.apply(node, {
      containers: [shell(script, { image })],
      nodeSelector: { "kubernetes.io/hostname": node },
    });
    await pods.ready(node);
    await eventually(async () => (await pods.logs(node)).length).toBe(50 * logLines);
  }

  /** Each gives megabytes in a second. */
  const kinds: Record<string, (pod: string) => Promise<number>> = {
    "exec, echoed": async (pod) =>
      megabytes /
      (await seconds(async () =>
        expect((await pods.tryKubectl(["exec", "-i", pod, "--", "cat"], { input })).bytes.length).toBe(input.length),
      )),
    "cp, in": async (pod) => megabytes / (await seconds(() => pods.kubectl(["cp", file, `${pod}:/data`]))),
    "cp, out": async (pod) => megabytes / (await seconds(() => pods.kubectl(["cp", `${pod}:data`, `${file}.out`]))),
    logs: async (pod) => (50 * logLines) / 1e6 / (await seconds(() => pods.logs(pod))),
    async "port-forward, out"(pod) {
      const forward = pods.spawnKubectl(["port-forward", pod, `:${port}`]);
      const [line] = await once(forward.stdout, "data");
      let received = 0;
      const socket = connect(Number(/:(\d+) ->/.exec(`${line}`)![1]), "127.0.0.1");
      const took = await seconds(
        () =>
          new Promise((resolve, reject) =>
            socket
              .on("data", (chunk) => (received += chunk.length) >= input.length && resolve(0))
              .on("error", reject)
              .on("end", () => reject(new Error(`it ended after ${received} bytes`))),
          ),
      );
      socket.destroy();
      forward.kill();
      return megabytes / took;
    },
  };
  const peak = () =>
    Number(/^VmHWM:\s+(\d+)/m.exec(readFileSync(`/proc/${farlet.child!.pid}/status`, "utf8"))![1]) >> 10;
  console.log(`farlet's peak before: ${peak()} MiB`);
  for (const [kind, measure] of Object.entries(kinds)) {
    const rates = nodes.map(() => [] as number[]);
    // Whichever goes first pays for this process's fresh memory, so that alternates.
    for (let round = 0; round < rounds; round++)
      for (const index of round % 2 ? [1, 0] : [0, 1]) rates[index].push(await measure(nodes[index]));
    const each = nodes.map((node, index) => `${node} ${summarize(rates[index], "MB/s", 0)}`).join(", ");
    console.log(
      `${kind}: ${each}: ${(median(rates[0]) / median(rates[1])).toFixed(2)} times; farlet's peak ${peak()} MiB`,
    );
  }
  await pods.kubectl(["delete", "pods", "--all"]);
});
