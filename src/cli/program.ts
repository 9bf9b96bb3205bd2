import { Command, Option } from "commander";
import { version } from "../version.ts";
import type { DevOptions } from "./dev-command.ts";
import { extras, parseExtras } from "./dev-extras.ts";
import { logFormats, logLevels, type LogFormat, type LogLevel } from "./log-options.ts";
import type { RunOptions } from "./run-command.ts";

export interface Actions {
  run(options: RunOptions & { logLevel: LogLevel; logFormat: LogFormat }): Promise<void>;
  dev(options: DevOptions): Promise<void>;
}

function examples(...lines: [command: string, effect: string][]): string {
  return `\nExamples:\n${lines.map(([command, effect]) => `  # ${effect}\n  ${command}`).join("\n\n")}`;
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
    .addHelpText(
      "after",
      examples(
        ["farlet dev", "Try farlet on a private cluster"],
        ["farlet run -c farlet.yaml", "Add the nodes of farlet.yaml to your own cluster"],
      ),
    );

  program
    .command("run")
    .description("run the providers that a configuration file names")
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
    .description("run a private control plane on loopback, with a node and an example pod")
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

  return program;
}
