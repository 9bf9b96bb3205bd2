import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  visit,
  type Document,
  type YAMLError,
} from "yaml";
import { messageOf } from "../data/errors.ts";
import { ConfigError, type Position, type Problem } from "./error.ts";
import { quote, type KeyPath } from "./key-path.ts";

/** A configuration file that has been parsed and not yet checked. */
export interface Source {
  value: unknown;
  /** The same, with every scalar as the file spells it. */
  written: unknown;
  /** Those that did not stop the reading. */
  problems: Problem[];
  /** Where a key or its value stands. For a key that is missing or merged, where its map does. */
  locate(path: KeyPath, inKey: boolean): Position;
}

const deepestNesting = 32;
const mostAliases = 1000;
const tooDeep = `the values are nested more than ${deepestNesting} deep`;

/** Parses YAML or JSON. Of syntax errors only the first is told, since the others mostly follow from it. */
export function parseSource(text: string, file: string): Source {
  const lineCounter = new LineCounter();
  const positionOf = (offset = 0): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { line: Math.max(1, line), column: Math.max(1, col) };
  };
  function fail(offset: number | undefined, message: string): never {
    throw new ConfigError([{ path: [], message, position: positionOf(offset) }], file);
  }

  // The schema is fixed so that a `%YAML 1.1` line cannot turn text into dates. The library's check of keys is quadratic.
  const options = { schema: "core", merge: true, stringKeys: true, resolveKnownTags: false, uniqueKeys: false };
  const documents = parseAllDocuments(text, { ...options, lineCounter, prettyErrors: false });
  for (const { errors, warnings } of documents) {
    const error = errors[0] ?? warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (!error) continue;
    const line = text.split("\n")[positionOf(error.pos[0]).line - 1] ?? "";
    fail(error.pos[0], describePastedText(line) ?? describeSyntaxError(error));
  }
  const [document, second] = documents.filter(
    ({ contents }) => contents && !(isScalar(contents) && contents.value === null),
  );
  if (second) fail(second.range[0], 'a second YAML document begins here; a configuration is one, so remove the "---"');
  const problems: Problem[] = [];
  if (!document) return { value: null, written: null, problems, locate: () => positionOf() };

  const anchors = new Set<string | undefined>();
  let aliases = 0;
  visit(document, {
    Scalar(_, node) {
      anchors.add(node.anchor);
      if (node.source?.includes("\ufffd")) fail(startOf(node), "this text is not UTF-8; save the file as UTF-8");
    },
    Alias(_, node, above) {
      if (++aliases > mostAliases) fail(startOf(node), `the file has more than ${mostAliases} aliases`);
      if (!anchors.has(node.source) || above.some((outer) => isNode(outer) && outer.anchor === node.source))
        fail(startOf(node), `*${node.source} refers to no anchor that ends above it; if it is text, put it in quotes`);
    },
    Collection(_, node, above) {
      anchors.add(node.anchor);
      if (above.filter(isNode).length > deepestNesting) fail(startOf(node), tooDeep);
      const lines = new Map<string, number>();
      for (const { key } of isMap(node) ? node.items : []) {
        const [name, position] = [String(key), positionOf(startOf(key))];
        const message = `duplicate key ${quote(name)}; it is already set on line ${lines.get(name)}`;
        if (lines.has(name) && name !== "<<") problems.push({ path: [], message, position });
        else lines.set(name, position.line);
      }
    },
  });
  const read = (): unknown => {
    try {
      return document.toJS({ maxAliasCount: 10 * mostAliases });
    } catch (error) {
      throw new ConfigError([{ path: [], message: `invalid YAML: ${messageOf(error)}` }], file);
    }
  };
  const value = read();
  visit(document, { Scalar: (_, node) => void (node.value = node.source) });
  return { value, written: read(), problems, locate: (path, inKey) => positionOf(offsetOf(document, path, inKey)) };
}

function startOf(node: unknown): number | undefined {
  return isNode(node) ? node.range?.[0] : undefined;
}

function offsetOf(document: Document, path: KeyPath, inKey: boolean): number | undefined {
  let found: { key?: unknown; value: unknown } = { value: document.contents };
  for (const step of path) {
    const node = isAlias(found.value) ? found.value.resolve(document) : found.value;
    const pair = isMap(node) ? node.items.find(({ key }) => String(key) === step) : undefined;
    const next = pair ?? { value: isSeq(node) ? node.items[Number(step)] : undefined };
    if (next.value === undefined) return startOf(found.key ?? found.value);
    found = next;
  }
  const isAtValue = !inKey && isScalar(found.value) && found.value.source;
  return startOf(isAtValue ? found.value : (found.key ?? found.value));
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
      return tooDeep;
    case "NON_STRING_KEY":
      return "a key must be plain text; is this a template that was not filled in?";
    case "BLOCK_AS_IMPLICIT_KEY":
      return 'invalid YAML: a value cannot hold ": "; check the indentation of the next line, or put the value in quotes';
    case "MULTILINE_IMPLICIT_KEY":
      return 'invalid YAML: expected "key: value"; check the colon, the space after it and the indentation';
    default:
      return `invalid YAML: ${message.charAt(0).toLowerCase()}${message.slice(1)}`;
  }
}
