import { InvalidArgumentError, type Command } from "commander";
import { isDnsLabel, isDnsSubdomain } from "../../kube/api/names.ts";
import { durationArgument } from "../duration-argument.ts";
import { examples } from "../help-examples.ts";

export type RolloutVerb = "status" | "history" | "undo" | "pause" | "resume";

export interface RolloutOptions {
  namespace?: string;
  kubeconfig?: string;
  context?: string;
  watch?: boolean;
  /** In milliseconds. 0 is none. */
  timeout?: number;
  revision?: number;
  toRevision?: number;
}

export type RolloutAction = (verb: RolloutVerb, name: string, options: RolloutOptions) => Promise<void>;

const kindPrefix = /^(cls|collasets?)(\.apps\.kusionstack\.io)?(\/|$)/i;

/** As kubectl takes it: `web`, `collaset/web` or `cls web`. */
function nameIn(words: string[], command: Command): string {
  const text = words.join("/");
  const name = text.includes("/") ? text.replace(kindPrefix, "") : text;
  return isDnsSubdomain(name)
    ? name
    : command.error(`error: "${words.join(" ")}" names no CollaSet; write NAME or collaset/NAME`);
}

function parseNamespace(text: string): string {
  if (!isDnsLabel(text)) throw new InvalidArgumentError("It cannot be a namespace's name.");
  return text;
}

function parseRevision(text: string): number {
  if (!/^\d{1,15}$/.test(text))
    throw new InvalidArgumentError("It must be a number that farlet rollout history shows.");
  return Number(text);
}

function parseTimeout(text: string): number {
  return text === "0" ? 0 : durationArgument(text);
}

export function addRolloutCommands(program: Command, action: RolloutAction): void {
  const rollout = program
    .command("rollout")
    .description("follow and steer the rollout of a CollaSet")
    .addHelpText(
      "after",
      examples(
        ["farlet rollout status web --timeout 5m", "Wait until it is done, and exit with 1 if it cannot be"],
        ["farlet rollout undo web", "Return to the template before this one"],
      ),
    );
  const add = (verb: RolloutVerb, description: string): Command =>
    rollout
      .command(verb)
      .description(description)
      .argument("<name...>", "the CollaSet, as NAME or collaset/NAME")
      .option("-n, --namespace <name>", "its namespace (default: the context's)", parseNamespace)
      .option("--kubeconfig <file>", "the cluster (default: KUBECONFIG, the pod's, ~/.kube/config)")
      .option("--context <name>", "the kubeconfig's context (default: the current one)")
      .action((words: string[], options: RolloutOptions, command: Command) =>
        action(verb, nameIn(words, command), options),
      );
  add("status", "show the progress until the rollout is complete")
    .option("-w, --watch", "go on until then", true)
    .option("--no-watch", "show it once")
    .option("--timeout <duration>", "give up after this long, such as 90s (default: never)", parseTimeout);
  add("history", "list the revisions").option("--revision <number>", "print this one's templates", parseRevision);
  add("undo", "return to an earlier revision").option(
    "--to-revision <number>",
    "default: the one before the present",
    parseRevision,
  );
  add("pause", "begin no more updates");
  add("resume", "go on after a pause");
}
