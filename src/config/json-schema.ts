import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Controller } from "../sdk/controller.ts";
import type { Provider } from "../sdk/provider.ts";
import { commonSchema, topLevelSchema } from "./schema.ts";

export interface JsonSchema {
  type?: string | string[];
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  properties?: Record<string, JsonSchema>;
  required?: string[];
  items?: JsonSchema;
  anyOf?: JsonSchema[];
  [keyword: string]: unknown;
}

/** What a schema takes, if its library can say. */
export function inputSchemaOf(schema: StandardSchemaV1 | undefined): JsonSchema | undefined {
  const converter = (schema?.["~standard"] as Partial<StandardJSONSchemaV1.Props> | undefined)?.jsonSchema;
  try {
    const converted = converter?.input({ target: "draft-07", libraryOptions: { unrepresentable: "any" } });
    return converted && { ...converted, $schema: undefined };
  } catch {
    return undefined;
  }
}

/** A section that needs no keys may be left empty. */
function orEmpty(schema: JsonSchema = {}): JsonSchema {
  return schema.required?.length ? schema : { ...schema, type: ["object", "null"] };
}

/** For editors and the Helm chart. farlet itself takes a little more, such as `yes` for `true`, and checks values further. */
export function configJsonSchema(known: {
  providers: readonly Provider[];
  controllers: readonly Controller[];
}): JsonSchema {
  const [top = {}, common = {}] = [topLevelSchema, commonSchema].map(inputSchemaOf);
  const { providers, controllers, admission } = top.properties ?? {};
  const byType = known.providers.map(({ type, options }) => {
    const own = inputSchemaOf(options) ?? {};
    const shared = Object.keys(common.properties ?? {}).map((key): [string, JsonSchema] => [key, {}]);
    return {
      if: { properties: { type: { const: type } } },
      // oxlint-disable-next-line unicorn/no-thenable -- JSON Schema's keyword
      then: { ...own, properties: { ...Object.fromEntries(shared), ...own.properties } },
    };
  });
  const controllerKeys = known.controllers.map(({ name, options }): [string, JsonSchema] => [
    name,
    orEmpty(inputSchemaOf(options)),
  ]);
  return {
    ...top,
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "farlet configuration",
    patternProperties: { "^x-": {} },
    properties: {
      ...top.properties,
      providers: { ...providers, items: { ...common, additionalProperties: true, allOf: byType } },
      controllers: {
        description: controllers?.description,
        type: "object",
        properties: Object.fromEntries(controllerKeys),
        additionalProperties: false,
      },
      admission: { ...admission, type: ["object", "boolean", "null"] },
    },
  };
}
