import { InvalidArgumentError, Option, type Command } from "commander";
import { isDnsLabel, isDnsSubdomain } from "../../kube/api/names.ts";
import type { ConfigOptions } from "../config-options.ts";
import { durationArgument } from "../duration-argument.ts";
import { examples } from "../help-examples.ts";

export interface MoveClaimOptions extends ConfigOptions {
  namespace?: string;
  /** `home`, or a node's name. */
  to: string;
  class?: string;
  image: string;
  keepSource?: boolean;
  ignoreOwners?: boolean;
  /** In milliseconds. */
  timeout: number;
  dryRun?: boolean;
}

export type MoveClaimAction = (claim: string, options: MoveClaimOptions) => Promise<void>;

function named(isValid: (text: string) => boolean, what: string): (text: string) => string {
  return (text) => {
    if (!isValid(text)) throw new InvalidArgumentError(`It cannot be ${what}'s name.`);
    return text;
  };
}

export function addMoveClaimCommand(program: Command, action: MoveClaimAction): void {
  program
    .command("move-claim")
    .description("bring a claim's data home from another cluster, or send it there")
    .argument("<claim>", "the PersistentVolumeClaim at home", named(isDnsSubdomain, "a claim"))
    .requiredOption("--to <place>", "home, a node at home, or a node of the provider cluster")
    .requiredOption("-c, --config <file>", "the configuration, in YAML or JSON")
    .option("-n, --namespace <name>", "its namespace (default: the context's)", named(isDnsLabel, "a namespace"))
    .option("--kubeconfig <file>", "the home cluster (default: as for run)")
    .option("--context <name>", "the kubeconfig's context")
    .option("--class <name>", "its new StorageClass (default: that place's default)", named(isDnsSubdomain, "a class"))
    .option("--image <reference>", "of the pods that copy, with sh, GNU tar and sha256sum", "debian:13-slim")
    .option("--keep-source", "keep the old volume, whatever its reclaim policy")
    .option("--ignore-owners", "accept a new volume that cannot keep the files' owners")
    .addOption(
      new Option("--timeout <duration>", "of each wait for a pod or a volume; the copy has none")
        .argParser(durationArgument)
        .default(300_000, "5m"),
    )
    .option("--dry-run", "check and print the steps, and change nothing")
    .addHelpText(
      "after",
      examples(
        ["farlet move-claim data-db-0 -n shop --to home -c farlet.yaml", "Bring a database's volume home"],
        ["farlet move-claim data-db-0 -n shop --to west -c farlet.yaml --dry-run", "See whether it could go to west"],
      ),
    )
    .action((claim: string, options: MoveClaimOptions) => action(claim, options));
}
