/** Words a schema's issues for the person who wrote the file. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { z } from "zod";
import { isMap } from "../data/is-map.ts";
import { valueAt } from "../data/value-at.ts";
import { quote, type KeyPath } from "./key-path.ts";
import { listOf, suggest } from "./suggest.ts";

/** One without a message is an unknown key. */
interface Issue {
  path: KeyPath;
  message?: string;
  inKey?: boolean;
}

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

export async function validate<T>(
  schema: StandardSchemaV1<unknown, T>,
  input: unknown,
): Promise<{ value: T } | { issues: Issue[] }> {
  const zod = schema instanceof z.core.$ZodType && (await z.safeParseAsync(schema, input, { error: errorMap }));
  if (zod && zod.success) return { value: zod.data as T };
  const result = zod ? { issues: zod.error.issues } : await schema["~standard"].validate(input);
  if (!result.issues) return { value: result.value };
  const issues = result.issues.flatMap((issue) => readIssue(issue, input));
  return { issues: issues.length > 0 ? issues : [{ path: [], message: "is not valid" }] };
}

function readIssue(reported: StandardSchemaV1.Issue, input: unknown, above: KeyPath = []): Issue[] {
  const steps = (reported.path ?? []).map((step) => (typeof step === "object" ? step.key : step));
  const path = [...above, ...steps.map((step) => (typeof step === "number" ? step : String(step)))];
  // Another library's issue has no such code.
  const issue = reported as z.core.$ZodIssue;
  if (issue.code === "unrecognized_keys") return issue.keys.map((key) => ({ path: [...path, key], inKey: true }));
  if (issue.code === "invalid_key") return [{ path, message: (issue.issues[0] ?? issue).message, inKey: true }];
  if (valueAt(input, path) === null && typeof path.at(-1) === "string")
    return [{ path, message: "is empty; give it a value, or leave the key out for its default" }];
  // The one branch of the value's own type is the one that was meant.
  const [meant, other] = issue.code === "invalid_union" ? issue.errors.filter((branch) => !wantedType(branch)) : [];
  return meant && !other ? meant.flatMap((inner) => readIssue(inner, input, path)) : [{ path, message: issue.message }];
}

function wantedType([first]: z.core.$ZodIssue[]): string | undefined {
  return first?.code === "invalid_type" && first.path.length === 0 ? first.expected : undefined;
}

/** zod asks it wherever a schema has no message of its own. */
function errorMap(issue: z.core.$ZodRawIssue): string | undefined {
  const { input } = issue;
  switch (issue.code) {
    case "invalid_type":
      return describeMismatch([issue.expected], input);
    case "invalid_value":
      return describeChoices(issue.values, input);
    case "invalid_union": {
      if (issue.options) return describeChoices(issue.options as unknown[], valueAt(input, [`${issue.discriminator}`]));
      const types = issue.errors.flatMap((branch) => wantedType(branch) ?? []);
      return types.length > 0 && types.length === issue.errors.length ? describeMismatch(types, input) : undefined;
    }
    case "too_small":
      if (typeof input !== "number")
        return (input as string | unknown[]).length === 0 ? "must not be empty" : undefined;
      return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}, not ${input}`;
    case "too_big":
      if (typeof input !== "number") return undefined;
      return `must be ${issue.inclusive ? "at most" : "less than"} ${issue.maximum}, not ${input}`;
    default:
      return undefined;
  }
}

export function describeValue(value: unknown): string {
  if (value === null || value === undefined) return "empty";
  if (typeof value === "string") return quote(value);
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (Array.isArray(value)) return "a list";
  return isMap(value) ? "a map" : `a ${typeof value}`;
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
