import type { StandardSchemaV1 } from "@standard-schema/spec";
import { valueAt } from "../data/value-at.ts";
import type { Problem } from "./error.ts";
import { validate } from "./issues.ts";
import { inputSchemaOf } from "./json-schema.ts";
import { withValue, type KeyPath } from "./key-path.ts";
import { withKeyTypes } from "./key-types.ts";
import { describeUnknownKey, type KnownKey } from "./known-keys.ts";

/** Checks the parts of one configuration against their schemas, and gathers the problems of all. */
export class Checker {
  readonly problems: Problem[] = [];
  /** The parts that were checked, with each scalar in the type of its key. */
  input: object = {};
  readonly #written: unknown;
  readonly #knownKeys: () => KnownKey[];

  constructor(written: unknown, knownKeys: () => KnownKey[]) {
    this.#written = written;
    this.#knownKeys = knownKeys;
  }

  report(path: KeyPath, message: string): void {
    this.problems.push({ path, message });
  }

  /** Gives undefined after reporting. `at` is where `given` stands, and `type` names the provider whose entry it is. */
  async check<T>(
    schema: StandardSchemaV1<unknown, T>,
    given: unknown,
    at: KeyPath,
    type?: string,
  ): Promise<{ value: T } | undefined> {
    const input = withKeyTypes(given, valueAt(this.#written, at), inputSchemaOf(schema)) as object;
    const result = await validate(schema, input);
    if (Object.keys(input).length > 0)
      this.input = withValue(this.input, at, { ...(valueAt(this.input, at) as object), ...input }) as object;
    if ("value" in result) return result;
    for (const { path: inner, message, inKey } of result.issues) {
      const path = [...at, ...inner];
      this.problems.push({ path, message: message ?? describeUnknownKey(path, this.#knownKeys(), type), inKey });
    }
    return undefined;
  }
}
