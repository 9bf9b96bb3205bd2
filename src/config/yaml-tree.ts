/** Turns YAML's syntax tree into plain values that remember where they were written, through aliases and merges. */

import { isAlias, isScalar, isSeq, type ParsedNode, type YAMLMap, type YAMLSeq } from "yaml";
import { quote } from "./key-path.ts";

export interface Tree {
  offset: number;
  keyOffset?: number;
  /** How many values it holds once aliases are expanded, and how deeply. */
  size: number;
  depth: number;
  scalar?: { value: unknown; written: string };
  items?: Tree[];
  entries?: Map<string, Tree>;
}

export const deepestNesting = 32;
const mostValues = 100_000;

export interface TreeHooks {
  /** Ends the reading. */
  fail(offset: number, message: string): never;
  duplicate(key: string, offset: number, firstOffset: number): void;
}

export function valueOf({ scalar, items, entries }: Tree): unknown {
  if (items) return items.map(valueOf);
  if (entries) return Object.fromEntries([...entries].map(([key, tree]) => [key, valueOf(tree)]));
  return scalar?.value ?? null;
}

export function buildTree(root: ParsedNode | null, hooks: TreeHooks): Tree {
  const anchors = new Map<string, Tree>();
  const tooDeep = `the values are nested more than ${deepestNesting} deep`;
  let values = 0;

  function build(node: ParsedNode | null, emptyOffset: number, level: number): Tree {
    if (node === null) return { offset: emptyOffset, size: 1, depth: 0 };
    const [offset] = node.range;
    if (level > deepestNesting) hooks.fail(offset, tooDeep);

    if (isAlias(node)) {
      const target =
        anchors.get(node.source) ??
        hooks.fail(offset, `*${node.source} refers to no anchor that ends above it; if it is text, put it in quotes`);
      if (level + target.depth > deepestNesting) hooks.fail(offset, tooDeep);
      count(target.size, offset);
      return target;
    }

    const before = values;
    count(1, offset);
    let content: Pick<Tree, "scalar" | "items" | "entries">;
    if (isScalar(node)) {
      if (node.source.includes("\ufffd")) hooks.fail(offset, "this text is not UTF-8; save the file as UTF-8");
      content = { scalar: { value: node.value, written: node.source } };
    } else if (isSeq(node)) {
      content = { items: (node as YAMLSeq.Parsed).items.map((item) => build(item, offset, level + 1)) };
    } else {
      content = { entries: buildEntries(node, level + 1) };
    }
    const children = content.items ?? [...(content.entries?.values() ?? [])];
    const depth = children.reduce((deepest, child) => Math.max(deepest, child.depth + 1), 0);
    const tree = { offset, size: values - before, depth, ...content };
    if (node.anchor !== undefined) anchors.set(node.anchor, tree);
    return tree;
  }

  function count(more: number, offset: number): void {
    values += more;
    if (values > mostValues) hooks.fail(offset, `the file has more than ${mostValues} values, with aliases expanded`);
  }

  function buildEntries(map: YAMLMap.Parsed, level: number): Map<string, Tree> {
    const own = new Map<string, Tree>();
    const merged = new Map<string, Tree>();
    for (const pair of map.items) {
      const keyOffset = pair.key?.range[0] ?? map.range[0];
      const key =
        build(pair.key, keyOffset, level).scalar?.written ??
        hooks.fail(keyOffset, "a key must be plain text; is this a template that was not filled in?");
      const value = build(pair.value, keyOffset, level);

      if (key === "<<" && isScalar(pair.key) && pair.key.type === "PLAIN") {
        for (const source of value.items ?? [value]) {
          const entries = source.entries ?? hooks.fail(keyOffset, `${quote(key)} merges a map, or a list of maps`);
          for (const [name, tree] of entries) if (!merged.has(name)) merged.set(name, tree);
        }
        continue;
      }
      const first = own.get(key);
      if (first) hooks.duplicate(key, keyOffset, first.keyOffset ?? first.offset);
      else own.set(key, { ...value, keyOffset });
    }
    return new Map([...merged, ...own]);
  }

  return build(root, 0, 0);
}
