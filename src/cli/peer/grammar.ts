import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../../data/duration.ts";
import type { ConfigOptions } from "../config-options.ts";
import { durationArgument } from "../duration-argument.ts";
import { parseRanges } from "../gateway-ranges.ts";
import { examples } from "../help-examples.ts";

export interface CommonOptions extends ConfigOptions {
  remoteKubeconfig?: string;
  /** In milliseconds. */
  timeout: number;
  dryRun?: boolean;
}

export interface PeerOptions extends CommonOptions {
  remoteContext: string;
  node?: string;
  network?: "gateway" | "direct" | "tunnel" | "none";
  image?: string;
  port?: number;
  aliasRange?: string;
  homePodRanges?: string[];
  remotePodRanges?: string[];
  /** In milliseconds. */
  tokenLifetime?: number;
}

export interface UnpeerOptions extends CommonOptions {
  remoteContext?: string;
  deleteClaims?: boolean;
  disableEviction?: boolean;
  remoteIsGone?: boolean;
  yes?: boolean;
}

export interface PeerActions {
  peer(options: PeerOptions): Promise<void>;
  unpeer(node: string, options: UnpeerOptions): Promise<void>;
}

function durationWithin(least: string, most: string): (text: string) => number {
  return (text) => {
    const ms = durationArgument(text);
    if (ms >= parseDuration(least) && ms <= parseDuration(most)) return ms;
    throw new InvalidArgumentError(`Use one from ${least} to ${most}.`);
  };
}

function port(text: string): number {
  if (!/^\d{4,5}$/.test(text) || Number(text) < 1024 || Number(text) > 65_535)
    throw new InvalidArgumentError("Use a port from 1024 to 65535.");
  return Number(text);
}

function wideRange(text: string): string {
  const [range = "", another] = parseRanges(text);
  if (another ?? Number(range.split("/")[1]) > 16) throw new InvalidArgumentError("Use one range, of /16 or wider.");
  return range;
}

function withCommonOptions(command: Command): Command {
  return command
    .requiredOption("-c, --config <file>", "the configuration that farlet runs with; this changes it")
    .option("--kubeconfig <file>", "the home cluster, as its administrator (default: as for run)")
    .option("--context <name>", "that kubeconfig's context")
    .option("--remote-kubeconfig <file>", "has the remote's context (default: that of home, or kubectl's)")
    .addOption(
      new Option("--timeout <duration>", "of all waiting")
        .argParser(durationWithin("1s", "24h"))
        .default(300_000, "5m"),
    )
    .option("--dry-run", "print what it would do, and change nothing");
}

export function addPeerCommands(program: Command, actions: PeerActions): void {
  const peer = program
    .command("peer")
    .description("make another cluster a node: its account, a credential that renews itself, and the network")
    .requiredOption("--remote-context <name>", "the other cluster, as its administrator");
  withCommonOptions(peer)
    .option("--node <name>", "of the node (default: the remote context's name)")
    .addOption(
      new Option("--network <kind>", "between the pods (default: gateway, if both clusters have real nodes)").choices([
        "gateway",
        "direct",
        "tunnel",
        "none",
      ]),
    )
    .option("--image <reference>", "of the gateways, built from farlet's Dockerfile (default: farlet:<version>)")
    .option("--port <port>", "the gateways' UDP port (default: the first from 51850 that no peering has)", port)
    .option(
      "--alias-range <range>",
      "unused by both clusters, for aliases (default: 100.112.0.0/12 if it has room)",
      wideRange,
    )
    .option("--home-pod-ranges <ranges>", "of pods at home, where the network plugin ignores podCIDR", parseRanges)
    .option("--remote-pod-ranges <ranges>", "the same for the remote", parseRanges)
    .option(
      "--token-lifetime <duration>",
      "how long farlet may be off before the credential ends (default: 30d)",
      durationWithin("10m", "3650d"),
    )
    .addHelpText(
      "after",
      examples(
        ["farlet peer -c farlet.yaml --remote-context west --image example.com/farlet:1", "Add the node west"],
        [
          "farlet peer -c farlet.yaml --remote-context west --network none",
          "The same, with no network between the pods",
        ],
      ),
    )
    .action((options: PeerOptions) => actions.peer(options));

  const unpeer = program
    .command("unpeer")
    .description("drain a peered node, and remove all that peer made")
    .argument("<node>", "the node that peer added");
  withCommonOptions(unpeer)
    .option("--remote-context <name>", "the other cluster, as its administrator (default: the one that peer used)")
    .option("--delete-claims", "delete the claims whose data is in the remote, and that data")
    .option("--disable-eviction", "delete the node's pods, whatever their PodDisruptionBudgets say")
    .addOption(
      new Option("--remote-is-gone", "change only home, as the remote no longer exists").conflicts([
        "remoteContext",
        "remoteKubeconfig",
      ]),
    )
    .option("-y, --yes", "do not ask")
    .addHelpText("after", examples(["farlet unpeer -c farlet.yaml west --dry-run", "See which claims it would leave"]))
    .action((node: string, options: UnpeerOptions) => actions.unpeer(node, options));
}
