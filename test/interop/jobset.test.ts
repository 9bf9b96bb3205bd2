// The real JobSet controller, with its webhooks, drives a gang.

import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { runProgram } from "../../src/dev/run-program.ts";
import { spawnGuarded } from "../../src/host/guarded-process.ts";
import type { Pod } from "../../src/kube/api/types.ts";
import { issueCertificate } from "../../src/testing.ts";
import { cluster, manifestsOf, temporaryDir } from "../support/cluster.ts";
import { definitionsEstablished } from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { missingProgram } from "../support/interop.ts";
import { freePort } from "../support/ports.ts";
import { sharingTools, smallHosts } from "../support/sharing.ts";
import { jobIdKey, type SlurmNode, useSite } from "../support/slurm-node.ts";
import { useSshSite } from "../support/ssh-site.ts";

const attemptKey = "jobset.sigs.k8s.io/restart-attempt";

interface Webhooks {
  kind: string;
  webhooks: { name: string; clientConfig: { service: { path: string } } }[];
}

/** JobSet's own webhooks, at a port of this host. As in its release, those for pods get only a JobSet's. */
function webhooksOf(source: string, port: number, cert: string) {
  const text = readFileSync(join(source, "config/components/webhook/manifests.yaml"), "utf8");
  const objectSelector = { matchExpressions: [{ key: "jobset.sigs.k8s.io/jobset-name", operator: "Exists" }] };
  return parseAllDocuments(text).map((document) => {
    const { webhooks, ...rest } = document.toJS() as Webhooks;
    const moved = webhooks.map(({ clientConfig, ...webhook }) => ({
      ...webhook,
      ...(webhook.name.endsWith("pod.kb.io") && { objectSelector }),
      clientConfig: { url: `https://127.0.0.1:${port}${clientConfig.service.path}`, caBundle: btoa(cert) },
    }));
    return { ...rest, metadata: { name: "jobset" }, webhooks: moved };
  });
}

function useJobSetController() {
  const dir = temporaryDir();
  let stop: (() => Promise<void>) | undefined;
  beforeAll(async () => {
    const [build, program] = [join(import.meta.dirname, "jobset", "build"), join(dir, "jobset")];
    const source = (
      await runProgram(build, [program], { env: process.env, timeoutMs: 1_200_000, signal: undefined })
    ).trim();
    await cluster.kubectl(["apply", "--server-side", "-f", join(source, "config/components/crd/bases")]);
    await definitionsEstablished(cluster);

    const [port, healthPort] = [await freePort(), await freePort()];
    const { cert, key } = await issueCertificate({ commonName: "jobset", hosts: ["127.0.0.1"], usage: "server" });
    const config = {
      apiVersion: "config.jobset.x-k8s.io/v1alpha1",
      kind: "Configuration",
      webhook: { host: "127.0.0.1", port, certDir: dir },
      health: { healthProbeBindAddress: `127.0.0.1:${healthPort}` },
      metrics: { bindAddress: "0" },
      leaderElection: { leaderElect: false },
      internalCertManagement: { enable: false },
    };
    for (const [name, text] of Object.entries({ "tls.crt": cert, "tls.key": key, config: JSON.stringify(config) }))
      writeFileSync(join(dir, name), text);
    const output = openSync(join(dir, "log"), "w");
    const args = [`--config=${join(dir, "config")}`, `--kubeconfig=${cluster.kubeconfig}`];
    const controller = spawnGuarded(program, args, { env: {}, output });
    closeSync(output);
    const input = manifestsOf(webhooksOf(source, port, cert));
    stop = async () => {
      await cluster.tryKubectl(["delete", "-f", "-"], { input });
      controller.kill("SIGKILL");
      await controller.ended;
    };
    const readiness = () => fetch(`http://127.0.0.1:${healthPort}/readyz`).then((answer) => answer.text(), log);
    await eventually(readiness).toBe("ok");
    await cluster.kubectl(["apply", "-f", "-"], { input });
  }, 1_500_000);
  afterAll(() => stop?.());
  const log = () => readFileSync(join(dir, "log"), "utf8");
  return log;
}

/** A small driver and two large workers. In the first attempt one worker fails once it has reached the driver. */
function jobSet(node: SlurmNode) {
  const scripts = {
    driver: "for worker in 0 1; do echo attempt $ATTEMPT | nc -l -p 29500; done",
    workers: `[ $ATTEMPT$JOB_COMPLETION_INDEX != 01 ] || exec sleep 600
      until echo $JOB_COMPLETION_INDEX | nc train-driver-0-0.train 29500 2>/dev/null | grep "attempt $ATTEMPT"; do sleep 0.2; done
      [ $ATTEMPT != 0 ]`,
  };
  const metadata = {
    labels: { "kueue.x-k8s.io/pod-group-name": "train" },
    annotations: { "kueue.x-k8s.io/pod-group-total-count": "3" },
  };
  function replicated(name: keyof typeof scripts, count: number, cpu: string) {
    const env = [{ name: "ATTEMPT", valueFrom: { fieldRef: { fieldPath: `metadata.labels['${attemptKey}']` } } }];
    const containers = [node.shell(scripts[name], { env, resources: { requests: { cpu, memory: "32Mi" } } })];
    const { spec } = node.pods.manifest(name, { restartPolicy: "Never", terminationGracePeriodSeconds: 1, containers });
    return {
      name,
      template: { spec: { parallelism: count, completions: count, backoffLimit: 0, template: { metadata, spec } } },
    };
  }
  return {
    apiVersion: "jobset.x-k8s.io/v1alpha2",
    kind: "JobSet",
    metadata: { name: "train" },
    spec: {
      failurePolicy: { maxRestarts: 1 },
      replicatedJobs: [replicated("driver", 1, "500m"), replicated("workers", 2, "3")],
    },
  };
}

describe.skipIf((missingForFarHost() ?? missingProgram("go")) && !process.env.CI)("a JobSet", () => {
  const log = useJobSetController();

  describe.each(["directly", "over SSH"])("%s", (way) => {
    const node = (way === "directly" ? useSite : useSshSite)({}, { slurm: smallHosts });

    test("is one Slurm job, in which it also restarts", async ({ onTestFailed }) => {
      onTestFailed(() => console.error(log().slice(-4000)));
      const { list, queue } = sharingTools(node);
      const { kubectl, logs } = node.pods;
      const input = JSON.stringify(jobSet(node));
      // The API server takes up a new webhook a moment later, and only JobSet's turns DNS names on.
      const trial = ["create", "--dry-run=server", "-f", "-", "-o", "jsonpath={.spec.network.enableDNSHostnames}"];
      await eventually(() => kubectl(trial, { input })).toBe("true");
      await kubectl(["create", "-f", "-"], { input });

      const outcome = () =>
        kubectl(["get", "jobset/train", "-o", "jsonpath={.status.terminalState} {.status.restarts}"]);
      await eventually(outcome, 180_000).toBe("Completed 1");
      const pods = await list();
      const place = ({ metadata: { labels = {}, annotations = {} }, status }: Pod) =>
        [labels[attemptKey], status?.phase, annotations[jobIdKey]].join(" ");
      const jobs = (await node.slurm.run("squeue", "-h", "-t", "all", "-o", "%i")).trim().split("\n");
      expect(jobs).toHaveLength(1);
      expect(pods.map(place)).toEqual(Array(3).fill(`1 Succeeded ${jobs[0]}`));
      const [driver = "", ...workers] = await Promise.all(pods.map(({ metadata }) => logs(metadata.name)));
      expect([driver.trim().split("\n").sort(), workers]).toEqual([["0", "1"], Array(2).fill("attempt 1\n")]);
      const hosts = pods.slice(1).map(({ metadata }) => metadata.annotations?.["slurm.farlet.io/host"]);
      expect(new Set(hosts)).toEqual(new Set(["far", "farther"]));

      // An allocation that merely idles out would take a minute.
      await eventually(queue, 45_000).toEqual([]);
      expect(await node.slurm.stateOf(jobs[0]!)).toBe("COMPLETED");
      await kubectl(["delete", "jobset/train", "--cascade=foreground"]);
    });
  });
});
