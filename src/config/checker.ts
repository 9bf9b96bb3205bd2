import { isDeepStrictEqual } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Problem } from "./error.ts";
import { readIssue, type Issue } from "./issues.ts";
import { formatPath, valueAt, withValue, type KeyPath } from "./key-path.ts";
import { describeUnknownKey, type KnownKey } from "./known-keys.ts";

/** The text of a number or boolean as the file has it, such as `1.10` or `True`. */
export type Written = (path: KeyPath) => string | undefined;

/** Each rereading copies its map, so their number is bounded. */
const mostRereadings = 1000;

/**
 * The other thing that a scalar may mean. YAML guesses types without knowing the key: `no` is a boolean for
 * `daemonSets` and text for a label, and `1.10` is not 1.1 in a version. A key left empty may mean no key.
 */
function reread(value: unknown, path: KeyPath, written: string | undefined): { value: unknown } | undefined {
  if (value === null) return typeof path.at(-1) === "string" ? { value: undefined } : undefined;
  if (typeof value === "number" || typeof value === "boolean") return { value: written ?? String(value) };
  if (typeof value !== "string") return undefined;
  if (/^(true|yes|on)$/i.test(value)) return { value: true };
  if (/^(false|no|off)$/i.test(value)) return { value: false };
  return /^[-+]?\d+(_\d{3})*(\.\d+)?$/.test(value) ? { value: Number(value.replaceAll("_", "")) } : undefined;
}

/** Checks the parts of one configuration against their schemas, and gathers the problems of all. */
export class Checker {
  readonly problems: Problem[] = [];
  /** The scalars that were taken in their other reading. */
  readonly reread: { path: KeyPath; value: unknown }[] = [];
  readonly #written: Written;
  readonly #knownKeys: () => KnownKey[];

  constructor(written: Written, knownKeys: () => KnownKey[]) {
    this.#written = written;
    this.#knownKeys = knownKeys;
  }

  report(path: KeyPath, message: string): void {
    this.problems.push({ path, message });
  }

  /** Gives undefined after reporting. `at` is where `input` stands, and `type` names the provider whose entry it is. */
  async check<T>(
    schema: StandardSchemaV1<unknown, T>,
    input: unknown,
    at: KeyPath,
    type?: string,
  ): Promise<{ value: T } | undefined> {
    const first = await validate(schema, input);
    if ("value" in first) return first;

    // A scalar that the schema refuses gets its other reading, which stands if the schema takes it or at least its type.
    const rereadings = first.issues
      .filter(({ kind }) => kind === "type" || kind === "value")
      .flatMap((issue) => {
        const other = reread(valueAt(input, issue.path), issue.path, this.#written([...at, ...issue.path]));
        return other ? [{ ...issue, ...other }] : [];
      })
      .slice(0, mostRereadings);
    const apply = (list: typeof rereadings): unknown =>
      list.reduce((changed, { path, value }) => withValue(changed, path, value), input);

    const second = rereadings.length > 0 ? await validate(schema, apply(rereadings)) : first;
    const accept = async (list: typeof rereadings, result: { value: T }): Promise<{ value: T } | undefined> => {
      const [read, before] = [apply(list), this.problems.length];
      for (const { path, value } of list) {
        if (value === undefined && !(await defaultsToEmpty(schema, read, path, result.value)))
          this.report([...at, ...path], "is empty; give it a value, or leave the key out for its default");
        this.reread.push({ path: [...at, ...path], value });
      }
      return this.problems.length === before ? result : undefined;
    };
    if ("value" in second) return accept(rereadings, second);
    const refused = new Map(second.issues.map(({ path, kind }) => [formatPath(path), kind]));
    const kept = rereadings.filter(({ path, kind, value }) => {
      const now = refused.get(formatPath(path));
      return now === undefined || value === undefined || (kind === "type" && now !== "type");
    });

    const last = kept.length < rereadings.length ? await validate(schema, apply(kept)) : second;
    if ("value" in last) return accept(kept, last);
    const known = last.issues.some(({ kind }) => kind === "unknownKey") ? this.#knownKeys() : [];
    for (const { kind, message, path: inner } of last.issues) {
      const path = [...at, ...inner];
      this.problems.push({
        path,
        message: kind === "unknownKey" ? describeUnknownKey(path, known, type) : message,
        inKey: kind === "unknownKey" || kind === "key",
      });
    }
    return undefined;
  }
}

/**
 * Whether `input`, which lacks the key at `path` and gives `output`, means the same with an empty list, map or text
 * there. Only then may a key that was left empty count as absent: any other default can allow more than was meant.
 */
async function defaultsToEmpty(
  schema: StandardSchemaV1,
  input: unknown,
  path: KeyPath,
  output: unknown,
): Promise<boolean> {
  for (const empty of [[], {}, ""]) {
    const result = await validate(schema, withValue(input, path, empty));
    if ("value" in result && isDeepStrictEqual(result.value, output)) return true;
  }
  return false;
}

async function validate<T>(
  schema: StandardSchemaV1<unknown, T>,
  input: unknown,
): Promise<{ value: T } | { issues: Issue[] }> {
  const result = await schema["~standard"].validate(input);
  if (!result.issues) return { value: result.value };
  const issues = result.issues.flatMap((issue) => readIssue(issue, input));
  return { issues: issues.length > 0 ? issues : [{ path: [], kind: "value", message: "is not valid" }] };
}
