/** Words a schema's issues for the person who wrote the file. zod's stock messages are replaced; all others stand. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { z } from "zod";
import { isMap } from "../data/is-map.ts";
import { quote, valueAt, type KeyPath } from "./key-path.ts";
import { listOf, suggest } from "./suggest.ts";

export interface Issue {
  path: KeyPath;
  kind: "unknownKey" | "key" | "type" | "value";
  message: string;
}

type ZodIssue = z.core.$ZodIssue;

const stockMessage = /^(Invalid (input|option|discriminator)|Too (small|big))/;

const typeNames: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  tuple: "a list",
  object: "a map of keys",
  record: "a map of keys",
};

export function describeValue(value: unknown): string {
  if (value === null || value === undefined) return "empty";
  if (typeof value === "string") return quote(value);
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (Array.isArray(value)) return "a list";
  return isMap(value) ? "a map" : `a ${typeof value}`;
}

export function readIssue(reported: StandardSchemaV1.Issue, input: unknown, above: KeyPath = []): Issue[] {
  const steps = (reported.path ?? []).map((step) => (typeof step === "object" ? step.key : step));
  const path = [...above, ...steps.map((step) => (typeof step === "number" ? step : String(step)))];
  const value = valueAt(input, path);
  // Another library's issue has no such code, and takes the default of each switch.
  const issue = reported as ZodIssue;
  const say = (kind: Issue["kind"], ours: string | undefined): Issue[] => [
    { path, kind, message: stockMessage.test(issue.message) ? (ours ?? issue.message) : issue.message },
  ];

  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys.map((key) => ({ path: [...path, key], kind: "unknownKey", message: "unknown key" }));
    case "invalid_key":
      return [{ path, kind: "key", message: issue.issues[0]?.message ?? issue.message }];
    case "invalid_type":
      return say("type", describeMismatch([issue.expected], value));
    case "invalid_value":
      return say("value", describeChoices(issue.values, value));
    case "invalid_union": {
      if ("options" in issue && issue.options) return say("value", describeChoices(issue.options, value));
      const expected = issue.errors.map(([first]) =>
        first?.code === "invalid_type" && first.path.length === 0 ? first.expected : undefined,
      );
      // The one branch of the value's own type is the one that was meant.
      const [meant, ...others] = issue.errors.filter((_, index) => expected[index] === undefined);
      if (meant) {
        return others.length === 0 ? meant.flatMap((inner) => readIssue(inner, input, path)) : say("value", undefined);
      }
      const types = expected.filter((type) => type !== undefined);
      return say("type", types.length > 0 ? describeMismatch(types, value) : undefined);
    }
    case "too_small":
    case "too_big":
      return say("value", describeBound(issue, value));
    default:
      return say("value", undefined);
  }
}

function describeMismatch(types: readonly string[], value: unknown): string {
  const expected = listOf([...new Set(types.map((type) => typeNames[type] ?? type))], "or");
  if (value === undefined) return `is required, and must be ${expected}`;
  const message = `must be ${expected}, not ${describeValue(value)}`;
  if (expected !== "a list" || value === null) return message;
  if (isMap(value)) return `${message}; begin each item with "- "`;
  return typeof value === "string" && /^[\w .,=:/-]{1,60}$/.test(value) ? `${message}; write [${value}]` : message;
}

function describeChoices(choices: readonly unknown[], value: unknown): string {
  const expected = listOf(choices.map(describeValue), "or");
  if (value === undefined) return `is required, and must be ${expected}`;
  const meant = typeof value === "string" && choices.length > 1 ? suggest(value, choices.map(String)) : undefined;
  return `must be ${expected}, not ${describeValue(value)}${meant ? `; did you mean ${quote(meant)}?` : ""}`;
}

function describeBound(issue: z.core.$ZodIssueTooSmall | z.core.$ZodIssueTooBig, value: unknown): string | undefined {
  if (issue.code === "too_small" && (value === "" || (Array.isArray(value) && value.length === 0))) {
    return "must not be empty";
  }
  if (typeof value !== "number") return undefined;
  const bound =
    issue.code === "too_small"
      ? `${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`
      : `${issue.inclusive ? "at most" : "less than"} ${issue.maximum}`;
  return `must be ${bound}, not ${value}`;
}
