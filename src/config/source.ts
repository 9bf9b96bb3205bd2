import { isScalar, LineCounter, parseAllDocuments, type Document, type YAMLError } from "yaml";
import { ConfigError, type Position, type Problem } from "./error.ts";
import { quote, type KeyPath } from "./key-path.ts";
import { buildTree, deepestNesting, valueOf, type Tree } from "./yaml-tree.ts";

/** A configuration file that has been parsed and not yet checked. */
export interface Source {
  value: unknown;
  /** Those that did not stop the reading. */
  problems: Problem[];
  /** Where a key or its value stands. For a key that is missing, where the map that lacks it does. */
  locate(path: KeyPath, inKey: boolean): Position;
  written(path: KeyPath): string | undefined;
}

/** Parses YAML or JSON. Of syntax errors only the first is told, since the others mostly follow from it. */
export function parseSource(text: string, file: string): Source {
  const lineCounter = new LineCounter();
  const positionOf = (offset: number): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { line: Math.max(1, line), column: Math.max(1, col) };
  };
  function fail(offset: number, message: string): never {
    throw new ConfigError([{ path: [], message, position: positionOf(offset) }], file);
  }

  // The schema is fixed so that a `%YAML 1.1` line cannot turn text into dates.
  const documents = parseAllDocuments(text, {
    lineCounter,
    schema: "core",
    merge: false,
    resolveKnownTags: false,
    uniqueKeys: false,
    prettyErrors: false,
  });
  for (const { errors, warnings } of documents) {
    const error = errors[0] ?? warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (!error) continue;
    const line = text.split("\n")[positionOf(error.pos[0]).line - 1] ?? "";
    fail(error.pos[0], describePastedText(line) ?? describeSyntaxError(error));
  }
  const [document, second] = documents.filter((each) => !isBlank(each));
  if (second) fail(second.range[0], 'a second YAML document begins here; a configuration is one, so remove the "---"');

  const problems: Problem[] = [];
  const root = buildTree(document?.contents ?? null, {
    fail,
    duplicate(key, offset, firstOffset) {
      const message = `duplicate key ${quote(key)}; it is already set on line ${positionOf(firstOffset).line}`;
      problems.push({ path: [], message, position: positionOf(offset) });
    },
  });

  return {
    value: valueOf(root),
    problems,
    locate(path, inKey) {
      const { tree, isExact } = descend(root, path);
      const atValue = isExact && !inKey && Boolean(tree.scalar?.written);
      return positionOf(atValue ? tree.offset : (tree.keyOffset ?? tree.offset));
    },
    written(path) {
      const { tree, isExact } = descend(root, path);
      return isExact ? tree.scalar?.written : undefined;
    },
  };
}

function isBlank({ contents }: Document.Parsed): boolean {
  return contents === null || (isScalar(contents) && contents.value === null);
}

function descend(root: Tree, path: KeyPath): { tree: Tree; isExact: boolean } {
  let tree = root;
  for (const key of path) {
    const child = tree.items?.[Number(key)] ?? tree.entries?.get(String(key));
    if (!child) return { tree, isExact: false };
    tree = child;
  }
  return { tree, isExact: true };
}

/** What copying from elsewhere leaves in a line, which the parser's own message would not reveal. */
function describePastedText(line: string): string | undefined {
  if (line.startsWith("```")) return "this is a Markdown fence, not YAML; remove it and the one that closes it";
  if (/^\s*\/[/*]/.test(line)) return 'invalid YAML: a comment begins with "#"';
  return line.includes("\u00a0") ? "invalid YAML: this line has a no-break space; use ordinary spaces" : undefined;
}

function describeSyntaxError({ code, message }: YAMLError): string {
  switch (code) {
    case "TAB_AS_INDENT":
      return "YAML does not allow a tab as indentation; use spaces";
    case "RESOURCE_EXHAUSTION":
      return `the values are nested more than ${deepestNesting} deep`;
    case "BLOCK_AS_IMPLICIT_KEY":
      return 'invalid YAML: a value cannot hold ": "; check the indentation of the next line, or put the value in quotes';
    case "MULTILINE_IMPLICIT_KEY":
      return 'invalid YAML: expected "key: value"; check the colon, the space after it and the indentation';
    default:
      return `invalid YAML: ${message.charAt(0).toLowerCase()}${message.slice(1)}`;
  }
}
