import { stringify } from "yaml";
import { builtIn } from "../../app/built-in.ts";
import type { Config } from "../../config/config.ts";
import { ConfigError, loadConfigFile } from "../../config/file.ts";
import { configJsonSchema } from "../../config/json-schema.ts";
import { rolesFor } from "../../kube/client/rights.ts";
import type { ClusterOptions } from "../../providers/cluster/options.ts";
import { cluster } from "../../providers/cluster/provider.ts";
import { remoteRights } from "../../providers/cluster/rights.ts";
import { gatewayNamespace, gatewayObjects } from "./gateway.ts";
import type { ManifestsOptions } from "./grammar.ts";
import { accountObjects, definitionsFor, definitionsOf, installation, whyOnHost } from "./installation.ts";

function forRemote({ providers }: Config, { remote: node, namespace }: ManifestsOptions): object[] {
  const entries = providers.filter(({ provider }) => provider === cluster);
  const [entry, another] = entries.filter((one) => node === true || one.node === node);
  if (!entry || another) {
    const message =
      entries.length === 0
        ? "--remote needs a provider of the type cluster, and the configuration has none"
        : `--remote must name one of: ${entries.map((one) => one.node).join(", ")}`;
    throw new ConfigError([{ path: [], message }]);
  }
  // Not in a namespace of our pods, whose authors could otherwise use it.
  const account = { namespace, name: `farlet-${entry.node}` };
  const roles = rolesFor(remoteRights(entry.options as ClusterOptions), account, account.name);
  return [...accountObjects(account), ...roles];
}

function asYaml(objects: readonly object[]): string {
  return objects
    .map((object) => `---\n${stringify(object, { aliasDuplicateObjects: false, version: "1.1" })}`)
    .join("");
}

/** Gives YAML for `kubectl apply --server-side -f -`, or the configuration's JSON Schema. */
export async function manifests(options: ManifestsOptions): Promise<string> {
  if (options.schema) return `${JSON.stringify(configJsonSchema(builtIn), null, 2)}\n`;
  if (options.gateway) return asYaml([gatewayNamespace(options.namespace), ...gatewayObjects(options)]);
  if (options.config === undefined) return asYaml(definitionsOf([...builtIn.providers, ...builtIn.controllers]));
  const config = await loadConfigFile(options.config, builtIn);
  if (options.remote) return asYaml(forRemote(config, options));
  if (options.crds) return asYaml(definitionsFor(config));
  const reason = options.deployment && whyOnHost(config);
  return (
    (reason ? `# There is no Deployment: ${reason}. Run farlet there as this service account.\n` : "") +
    asYaml(installation(config, options))
  );
}
