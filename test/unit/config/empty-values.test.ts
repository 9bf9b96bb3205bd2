// No empty or mistyped value may widen access.

import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { builtIn } from "../../../src/app/built-in.ts";
import { configJsonSchema, type JsonSchema } from "../../../src/config/json-schema.ts";
import { formatPath, withValue, type KeyPath } from "../../../src/config/key-path.ts";
import { ConfigError, resolveConfig } from "../../../src/config/resolve.ts";
import { valueAt } from "../../../src/data/value-at.ts";
import { providers, refusal } from "./fixtures.ts";

const lenient = { ...providers[0]!, type: "lenient", options: z.object({}) };
const nomad = { ...lenient, type: "nomad", options: z.object({ namespace: z.string() }) };

/** What farlet would run with, or the error's message. */
async function outcome(input: unknown) {
  const options = { ...builtIn, providers: [...builtIn.providers, ...providers, lenient, nomad], baseDir: "/" };
  try {
    return { ...(await resolveConfig(input, options)), input: undefined };
  } catch (error) {
    if (error instanceof ConfigError) return error.message;
    throw error;
  }
}

const entries = [
  { type: "simulated" },
  { type: "local" },
  { type: "slurm", workDir: "/w" },
  { type: "cluster", kubeconfig: "west.yaml" },
  { type: "modules", http: {} },
];

function keysOf(schema: JsonSchema, above: KeyPath = []): { path: KeyPath; schema: JsonSchema }[] {
  return Object.entries(schema.properties ?? {}).flatMap(([name, inner]) => [
    { path: [...above, name], schema: inner },
    ...keysOf(inner, [...above, name]),
  ]);
}

const sections = {
  providers: [entries[0]],
  storage: { path: "/volumes" },
  monitoring: { listen: 9464 },
  controllers: { podCIDR: { clusterCIDRs: ["10.244.0.0/16"] } },
};

const schema = configJsonSchema(builtIn);
const entrySchema = schema.properties!.providers!.items!;
const byType = entrySchema.allOf as Record<"if" | "then", JsonSchema>[];
/** Every key that the schema has, each with a configuration in which it can be set. */
const keys = [
  ...keysOf(schema).map((key) => ({ ...key, config: sections })),
  ...entries.flatMap((entry) => {
    const own = byType.find((one) => one.if.properties?.type?.const === entry.type)!.then;
    const whole = { properties: { ...own.properties, ...entrySchema.properties } };
    return keysOf(whole, ["providers", 0]).map((key) => ({ ...key, config: { providers: [entry] } }));
  }),
];

test("a key left empty is refused, or means no more than an empty list, map or text", async () => {
  expect(keys.length).toBeGreaterThan(100);
  const widened = [];
  for (const { path, config } of keys) {
    expect(await outcome(config)).toBeTypeOf("object");
    const [left, ...written] = await Promise.all(
      [null, [], {}, ""].map((one) => outcome(withValue(config, path, one))),
    );
    if (typeof left !== "string" && !written.some((one) => isDeepStrictEqual(one, left)))
      widened.push(formatPath(path));
  }
  expect(widened).toEqual([]);
});

test("a value of another type is refused, or is heeded", async () => {
  const values = fc.constantFrom<unknown>("", " ", 0, true, false, [], [""], [null], [[]], {}, { a: null }, { "": "" });
  const typeOf = (value: unknown) => (Array.isArray(value) ? "array" : typeof value);
  const collections = keys.filter((key) => key.schema.type === "array" || key.schema.type === "object");
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...collections), values, async ({ path, schema, config }, value) => {
      const found = await outcome(withValue(config, path, value));
      if (typeOf(value) !== schema.type) expect(found, formatPath(path)).toBeTypeOf("string");
      // No list drops an item that is empty.
      else if (typeOf(value) === "array" && valueAt(value, [0]) !== undefined)
        expect(found, formatPath(path)).not.toEqual(await outcome(withValue(config, path, undefined)));
    }),
    { numRuns: 500 },
  );
});

test.for<[number, object, string]>([
  [0, { namespaces: null }, "namespaces: is empty; give it a value, or leave the key out"],
  [0, { namespaces: [] }, "namespaces: is empty, so no pod would run"],
  [0, { namespaces: "" }, "namespaces: must be a list"],
  [0, { namespaces: [""] }, "namespaces[0]: must not be empty"],
  [0, { taints: null }, "taints: is empty"],
  [1, { hostPaths: [{ path: "/data", readOnly: null }] }, "hostPaths[0].readOnly: is empty"],
  [1, { path: "" }, "path: must not be empty"],
  [2, { allowedOptions: null }, "allowedOptions: is empty"],
  [2, { partitions: null }, "partitions: is empty"],
  [3, { context: null }, "context: is empty"],
  [3, { remoteNamespaces: null }, "remoteNamespaces: is empty"],
  [4, { http: { tokenFile: null } }, "http.tokenFile: is empty"],
  [4, { mqtt: { passwordFile: null } }, "mqtt.passwordFile: is empty"],
])("entry %s refuses %j", async ([index, own, message]) => {
  expect(await outcome({ providers: [{ ...entries[index], ...own }] })).toContain(`providers[0].${message}`);
});

test("a list whose items are all commented out is refused at its line", async () => {
  expect(await refusal("providers:\n- type: fleet\n  namespaces:\n  # - team-a\n")).toEqual([
    "3:3: providers[0].namespaces: is empty; give it a value, or leave the key out for its default",
  ]);
});

test("a slip for namespaces is refused, also by a provider that would pass over it", async () => {
  for (const type of ["bare", "lenient"]) {
    for (const key of ["namespace", "nameSpaces", "namesapces"]) {
      expect(await outcome({ providers: [{ type, [key]: ["a"] }] })).toContain('did you mean "namespaces"?');
    }
  }
  expect(await outcome({ providers: [{ type: "nomad", namespace: "a" }] })).toMatchObject({
    providers: [{ options: { namespace: "a" } }],
  });
});
