import { test } from "vitest";
import { Admission } from "../../../src/admission/admission.ts";
import { builtIn } from "../../../src/app/built-in.ts";
import { childController } from "../../../src/async/abort.ts";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { mutatingWebhookConfigurations } from "../../../src/kube/api/resources.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { workspace } from "../../support/pods.ts";

test("the webhooks follow entries that come and go, under the name that they had at the start", async (context) => {
  const [stateDir, node, over] = [temporaryDir(), uniqueName("west"), childController()];
  const configOf = (...providers: object[]) =>
    resolveConfig(
      { admission: true, controllers: { podCIDR: { clusterCIDRs: ["10.0.0.0/16"] } }, providers },
      { ...builtIn, baseDir: stateDir },
    );
  const [config, { client, kubectl, namespace, close }] = await Promise.all([configOf(), workspace(cluster, "")]);
  const services = { client, log, stateDir, signal: over.signal, config, hostIP: "127.0.0.1", storage: undefined };
  const admission = await Admission.open(config.admission!, services);
  const running = Promise.all([admission.run(), admission.register(over.signal, () => {})]);
  context.onTestFinished(async () => {
    over.abort();
    await running;
    await client.delete(mutatingWebhookConfigurations, { name: "farlet" });
    close();
  });
  const hooks = async () => {
    const { webhooks = [] } = await client.get(mutatingWebhookConfigurations, { name: "farlet" });
    return webhooks.map(
      ({ name, namespaceSelector }) => `${name} ${namespaceSelector!.matchExpressions![0].values!.join()}`,
    );
  };
  const selector = () => kubectl(["run", "dry", "--image=a", "--dry-run=server", "-o=jsonpath={.spec.nodeSelector}"]);
  await cluster.kubectl(["label", "namespace", namespace, `farlet.io/provider=${node}`]);
  await eventually(hooks).toEqual([]);

  admission.setProviders((await configOf({ type: "cluster", node, kubeconfig: cluster.kubeconfig })).providers);
  await eventually(hooks).toEqual([`pods.farlet.io ${node}`, `persistentvolumeclaims.farlet.io ${node}`]);
  await eventually(selector).toBe(`{"farlet.io/entry":"${node}"}`);

  admission.setProviders([]);
  await eventually(hooks).toEqual([]);
  await eventually(selector).toBe("");
});
