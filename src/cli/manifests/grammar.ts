import { InvalidArgumentError, Option, type Command } from "commander";
import type { GatewayRanges } from "../../gateway/options.ts";
import { isDnsLabel } from "../../kube/api/names.ts";
import { version } from "../../version.ts";
import { gatewayRangeOptions } from "../gateway-ranges.ts";
import { examples } from "../help-examples.ts";

export interface ManifestsOptions extends GatewayRanges {
  config?: string;
  crds?: boolean;
  schema?: boolean;
  gateway?: boolean;
  /** The node, or true for the only one. */
  remote?: string | boolean;
  namespace: string;
  name: string;
  image: string;
  replicas: number;
  deployment: boolean;
}

function label(text: string): string {
  if (!isDnsLabel(text)) throw new InvalidArgumentError('Use up to 63 lower-case letters, digits and "-".');
  return text;
}

function count(text: string): number {
  if (!/^\d{1,3}$/.test(text)) throw new InvalidArgumentError("Use a whole number below 1000.");
  return Number(text);
}

export function addManifestsCommand(program: Command, action: (options: ManifestsOptions) => Promise<void>): void {
  const manifests = program
    .command("manifests")
    .description("print YAML for kubectl apply --server-side -f -")
    .option("-c, --config <file>", "all that this configuration needs: definitions, the least rights and a Deployment")
    .option("-n, --namespace <name>", "of the service account and the Deployment", label, "farlet-system")
    .option("--name <name>", "of the same; each farlet in a cluster needs its own", label, "farlet")
    .option("--image <reference>", "built from farlet's Dockerfile", `farlet:${version}`)
    .option("--replicas <count>", "of the Deployment", count, 1)
    .option("--no-deployment", "for a farlet that runs outside the cluster")
    .option("--crds", "only the definitions of the custom resources")
    .addOption(
      new Option("--remote [node]", "an account with the least rights, for the cluster behind a node").conflicts(
        "crds",
      ),
    )
    .addOption(
      new Option("--schema", "the JSON Schema of the configuration file").conflicts(["config", "crds", "remote"]),
    )
    .addOption(
      new Option("--gateway", "only the gateway to real nodes' pods, and its relay, in the namespace farlet-gateway")
        .conflicts(["config", "crds", "remote", "schema", "name", "replicas", "deployment"])
        .implies({ namespace: "farlet-gateway" }),
    )
    .addHelpText(
      "after",
      examples(
        [
          "farlet manifests -c farlet.yaml --image example.com/farlet:1 | kubectl apply --server-side -f -",
          "Install farlet",
        ],
        ["farlet manifests --crds | kubectl apply --server-side -f -", "Define farlet's kinds"],
        [
          "farlet manifests -c farlet.yaml --remote | kubectl --context west apply --server-side -f -",
          "Let farlet into another cluster",
        ],
      ),
    )
    .action((options: ManifestsOptions, command: Command) => {
      if (options.config === undefined && !options.crds && !options.schema && !options.gateway)
        command.error("error: give -c <file>, or --crds, or --gateway");
      if (!options.gateway && options.podRanges.length + options.hubRanges.length > 0)
        command.error("error: --pod-ranges and --hub-ranges are for --gateway");
      return action(options);
    });
  for (const option of gatewayRangeOptions()) manifests.addOption(option);
}
