import { shareAcrossCopies } from "../data/across-copies.ts";
import { formatPath, type KeyPath } from "./key-path.ts";

export interface Position {
  line: number;
  column: number;
}

export interface Problem {
  path: KeyPath;
  message: string;
  /** The key is at fault, and not its value. */
  inKey?: boolean;
  position?: Position | undefined;
}

const mostShown = 50;

/** All that is wrong with a configuration. The message has a line for each problem, in the file's order. */
export class ConfigError extends Error {
  static {
    shareAcrossCopies(this, "ConfigError");
  }

  override readonly name = "ConfigError";
  readonly problems: readonly Problem[];
  readonly file: string | undefined;

  constructor(problems: readonly Problem[], file?: string) {
    const sorted = problems.toSorted(
      ({ position: a }, { position: b }) => (a?.line ?? 0) - (b?.line ?? 0) || (a?.column ?? 0) - (b?.column ?? 0),
    );
    const lines = sorted.slice(0, mostShown).map((problem) => formatProblem(problem, file));
    if (sorted.length > mostShown) lines.push(`and ${sorted.length - mostShown} more`);
    super(lines.join("\n"));
    this.problems = sorted;
    this.file = file;
  }
}

function formatProblem({ path, message, position }: Problem, file: string | undefined): string {
  const place = file !== undefined && position ? `${file}:${position.line}:${position.column}` : file;
  return [place, formatPath(path), message].filter(Boolean).join(": ");
}
