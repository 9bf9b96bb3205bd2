import { isIP } from "node:net";
import { Command, InvalidArgumentError, Option } from "commander";
import { logFormats, logLevels, type LogFormat, type LogLevel } from "../telemetry/log-options.ts";
import { version } from "../version.ts";
import type { BaseCommandOptions } from "./base-command.ts";
import type { ConfigOptions } from "./config-options.ts";
import type { DevOptions } from "./dev-command.ts";
import { extras, parseExtras } from "./dev-extras.ts";
import type { DoctorOptions } from "./doctor/command.ts";
import type { GatewayCommandOptions } from "./gateway-command.ts";
import { gatewayRangeOptions } from "./gateway-ranges.ts";
import { examples } from "./help-examples.ts";
import { addManifestsCommand, type ManifestsOptions } from "./manifests/grammar.ts";
import { addMoveClaimCommand, type MoveClaimAction } from "./move-claim/grammar.ts";
import { addPeerCommands, type PeerActions } from "./peer/grammar.ts";
import { addRolloutCommands, type RolloutAction } from "./rollout/grammar.ts";
import type { SetupOptions } from "./setup-command.ts";
import type { StatusOptions } from "./status/command.ts";
import type { UsageOptions } from "./usage/command.ts";
import { parseDay } from "./usage/period.ts";

export interface Actions extends PeerActions {
  run(options: ConfigOptions & { logLevel: LogLevel; logFormat: LogFormat }): Promise<void>;
  dev(options: DevOptions): Promise<void>;
  manifests(options: ManifestsOptions): Promise<void>;
  setup(options: SetupOptions): Promise<void>;
  doctor(options: DoctorOptions): Promise<void>;
  status(options: StatusOptions): Promise<void>;
  usage(options: UsageOptions): Promise<void>;
  base(options: BaseCommandOptions): Promise<void>;
  gateway(options: GatewayCommandOptions): Promise<void>;
  relay(options: { address: string }): Promise<void>;
  rollout: RolloutAction;
  moveClaim: MoveClaimAction;
}

function outputOption(): Option {
  return new Option("-o, --output <format>", "how to print").choices(["table", "json"]).default("table");
}

function dialledAddress(text: string): string {
  if (!isIP(text) || /^[0.:]+$/.test(text)) throw new InvalidArgumentError("Use an IP address that can be dialled.");
  return text;
}

function tunnelPlace(text: string): GatewayCommandOptions["tunnel"] {
  const [, namespace, name, port] = /^([^/]+)\/([^/]+):(\d{1,5})$/.exec(text) ?? [];
  if (!namespace || !name) throw new InvalidArgumentError("Use the form farlet-peer-west/tunnel-x7k2p:51850.");
  return { pod: { namespace, name }, port: Number(port) };
}

/** A shell variable that is not set must not stand for the default, which may be another cluster. */
function refuseEmptyOptions(command: Command): void {
  const empty = command.options.find((option) => command.getOptionValue(option.attributeName()) === "");
  if (empty) command.error(`error: option '${empty.flags}' is empty; give it a value, or leave it out`);
}

/** The command line's grammar. Parsing throws a `CommanderError` where commander would exit. */
export function createProgram(actions: Actions): Command {
  const program = new Command("farlet")
    .description("Makes Kubernetes nodes out of things that run no kubelet.")
    .version(version, "-V, --version", "print the version")
    .helpOption("-h, --help", "print this help")
    .helpCommand("help [command]", "print a command's help")
    .showHelpAfterError("(add --help to see the usage)")
    .exitOverride()
    .hook("preAction", (_, command) => refuseEmptyOptions(command))
    .addHelpText(
      "after",
      examples(
        ["farlet dev", "Try farlet on a private cluster"],
        ["farlet run -c farlet.yaml", "Add the nodes of farlet.yaml to your own cluster"],
      ),
    );

  program
    .command("run")
    .description("run the providers and controllers that a configuration file names")
    .requiredOption("-c, --config <file>", "the configuration, in YAML or JSON")
    .option("--kubeconfig <file>", "the cluster (default: the configuration's, KUBECONFIG, the pod's, ~/.kube/config)")
    .option("--context <name>", "the kubeconfig's context (default: the configuration's, or the current one)")
    .addOption(new Option("--log-level <level>", "the least that is logged").choices(logLevels).default("info"))
    .addOption(
      new Option("--log-format <format>", "auto is text on a terminal and JSON elsewhere")
        .choices(logFormats)
        .default("auto"),
    )
    .addHelpText(
      "after",
      examples(
        [
          "echo 'providers: [{ type: simulated, count: 3 }]' > farlet.yaml\n  farlet run -c farlet.yaml",
          "Three simulated nodes in the current cluster",
        ],
        ["farlet run -c farlet.yaml --context staging --log-level debug", "Another cluster, with more detail"],
      ),
    )
    .action((options: Parameters<Actions["run"]>[0]) => actions.run(options));

  program
    .command("dev")
    .description("run a private control plane on loopback, with nodes and example pods")
    .option("--dir <dir>", "the folder that keeps the cluster and its kubeconfig (default: .farlet)")
    .option("-c, --config <file>", "run this configuration's providers instead of the node and the example")
    .option("--with <names>", `also start these, separated by commas: ${extras.join(", ")}`, parseExtras)
    .option("--once", "exit after the example, non-zero if it failed")
    .option("--bin-dir <dir>", "a folder that holds etcd and the Kubernetes programs")
    .addHelpText(
      "after",
      examples(
        ["farlet dev --once", "Check that a pod runs on this host"],
        ["farlet dev --with slurm", "Run pods as jobs of a private Slurm"],
        ["farlet dev --dir ./cluster -c farlet.yaml", "A lasting cluster with your own providers"],
      ),
    )
    .action((options: Parameters<Actions["dev"]>[0]) => actions.dev(options));

  addManifestsCommand(program, (options) => actions.manifests(options));

  program
    .command("setup")
    .description("install the programs that containers need into farlet's cache, without root")
    .option("-c, --config <file>", "only what this configuration's providers need (default: all)")
    .addHelpText("after", examples(["farlet setup -c farlet.yaml", "Before the first start, and after an upgrade"]))
    .action((options: SetupOptions) => actions.setup(options));

  program
    .command("doctor")
    .description("check rights, programs, ports and backends, and say how to mend what fails")
    .requiredOption("-c, --config <file>", "the configuration, in YAML or JSON")
    .option("--kubeconfig <file>", "the cluster, and the user whose rights are checked (default: as for run)")
    .option("--context <name>", "the kubeconfig's context")
    .option("--admin-kubeconfig <file>", "for the checks that need rights which farlet does not")
    .addOption(outputOption())
    .addHelpText("after", examples(["farlet doctor -c farlet.yaml", "Before the first start, or while farlet runs"]))
    .action((options: DoctorOptions) => actions.doctor(options));

  program
    .command("status")
    .description("show nodes, their backends, owners and pods, the controllers, and why any pod is waiting")
    .option("-c, --config <file>", "only this configuration's nodes, in its cluster (default: all of farlet's)")
    .option("--kubeconfig <file>", "the cluster (default: as for run)")
    .option("--context <name>", "the kubeconfig's context")
    .option("-w, --watch", "print again after each change")
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples(["farlet status -o json | jq .waiting", "The pods that do not run yet, with the reason"]),
    )
    .action((options: StatusOptions) => actions.status(options));

  program
    .command("usage")
    .description("total the CPU and GPU hours, waits and peak memory of finished pods on Slurm, by namespace")
    .requiredOption("-c, --config <file>", "the configuration, in YAML or JSON")
    .option("--kubeconfig <file>", "the cluster, on a host without the state folder (default: as for run)")
    .option("--context <name>", "the kubeconfig's context")
    .option("--since <day>", "only pods that ended on this day in UTC, or later", parseDay)
    .option("--until <day>", "only pods that ended on this day in UTC, or earlier", parseDay)
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples(["farlet usage -c farlet.yaml --since 2026-01-01 --until 2026-03-31", "What a quarter has cost"]),
    )
    .action((options: UsageOptions, command: Command) => {
      const { since, until } = options;
      if (since && until && since > until) command.error(`error: --since ${since} is later than --until ${until}`);
      return actions.usage(options);
    });

  program
    .command("base")
    .description("run a Node.js base, which loads modules as pods")
    .option("--farlet <url>", "farlet's HTTP tunnel", "http://127.0.0.1:7777")
    .option("--token-file <file>", "holds the token that farlet signs with (default: FARLET_BASE_TOKEN)")
    .option("--identity <text>", "unique among bases (default: the host's name and the command port)")
    .option("--name <name>", "the base's name (default: nodejs)")
    .option("--base-version <version>", "the base's version (default: 1.0.0)")
    .option("--cluster-name <name>", "the base's group (default: default)")
    .option("--address <ip>", "where both ports listen, and farlet calls (default: 127.0.0.1)")
    .option("--port <port>", "the HTTP port that the modules share", Number, 8080)
    .option("--command-port <port>", "the port for farlet's commands", Number, 1238)
    .option("--requests-per-second <count>", "to the modules, from one address (default: 20000)", Number)
    .addHelpText("after", examples(["farlet base --token-file ./token", "Join a farlet on this host"]))
    // `--version` is farlet's own.
    .action(({ baseVersion, ...options }: BaseCommandOptions & { baseVersion?: string }) =>
      actions.base({ ...options, version: baseVersion }),
    );

  const gateway = program
    .command("gateway")
    .description("join a real node's pods to those of local and slurm, or of a peer, from a pod on that node")
    .requiredOption("--node <name>", "the node that it runs on")
    .option("--tunnel <namespace/pod:port>", "its own pod and UDP port, in a peering's DaemonSet", tunnelPlace)
    .addHelpText(
      "after",
      examples(["farlet manifests --gateway | kubectl apply --server-side -f -", "Run it on every real node"]),
    )
    .action((options: GatewayCommandOptions) => actions.gateway(options));
  for (const option of gatewayRangeOptions()) gateway.addOption(option);

  program
    .command("relay")
    .description("take the API server's calls for farlets that it cannot dial, from a pod on a real node")
    .requiredOption("--address <ip>", "of that node", dialledAddress)
    .addHelpText("after", examples(["farlet manifests --gateway | kubectl apply --server-side -f -", "Install it"]))
    .action((options: { address: string }) => actions.relay(options));

  addRolloutCommands(program, actions.rollout);
  addPeerCommands(program, actions);
  addMoveClaimCommand(program, actions.moveClaim);
  return program;
}
