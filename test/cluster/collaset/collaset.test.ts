// One controller leads a cluster, so all cases share one farlet.

import { afterAll, beforeAll, describe } from "vitest";
import { childController } from "../../../src/async/abort.ts";
import type { KubeClient } from "../../../src/kube/client/client.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { collaSetSpace } from "../../support/collaset.ts";
import { FarletProcess, runFarlet } from "../../support/farlet.ts";
import { clientOf } from "../../support/pods.ts";
import { budgetCases } from "./budget.cases.ts";
import { claimCases } from "./claims.cases.ts";
import { decorationCases } from "./decoration.cases.ts";
import { jobCases } from "./job.cases.ts";
import { lifecycleCases } from "./lifecycle.cases.ts";
import { replaceCases } from "./replace.cases.ts";
import { restartCases } from "./restart.cases.ts";
import { rolloutCases } from "./rollout.cases.ts";
import { ruleWebhookCases } from "./rule-webhook.cases.ts";
import { scaleCases } from "./scale.cases.ts";
import { takeoverCases } from "./takeover.cases.ts";
import { updateCases } from "./update.cases.ts";

const node = uniqueName("sets");
const over = childController();
let client: KubeClient;
let nodes: FarletProcess;
let controller: FarletProcess;

beforeAll(async () => {
  const { stdout: input } = await runFarlet("manifests", "--crds");
  // A second manager has a conflict if the server stores anything other than what is printed.
  for (const manager of ["kubectl", "other"])
    await cluster.kubectl(["apply", "--server-side", `--field-manager=${manager}`, "-f", "-"], { input });
  const providers = [
    { type: "simulated", node, capacity: { pods: "1000" } },
    { type: "local", node: `${node}-host`, runtime: "process" },
  ];
  nodes = new FarletProcess(cluster, { providers });
  controller = new FarletProcess(cluster, { controllers: { collaSet: { ruleWebhooks: ["127.0.0.1/32"] } } });
  [client] = await Promise.all([clientOf(cluster), nodes.start(), controller.start()]);
});

afterAll(async () => {
  over.abort();
  await Promise.all([controller?.kill("SIGTERM"), nodes?.dispose()]);
  client?.close();
});

const fresh = (nodeName = node) =>
  collaSetSpace(client, { template: { spec: { nodeName, automountServiceAccountToken: false } } }, over.signal);

describe.concurrent("CollaSet", () => {
  scaleCases(fresh);
  claimCases(fresh);
  updateCases(fresh, () => fresh(`${node}-host`));
  budgetCases(fresh);
  lifecycleCases(fresh);
  ruleWebhookCases(fresh);
  jobCases(fresh);
  replaceCases(fresh);
  decorationCases(fresh);
  takeoverCases(fresh);
  rolloutCases(fresh);
});

describe("the controller's own life", () => restartCases(fresh, () => controller));
