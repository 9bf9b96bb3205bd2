/** Builds the schemas of custom resources. */

/** An OpenAPI schema, with Kubernetes's extensions. */
export type Schema = Record<string, unknown>;

export function object(properties: Record<string, Schema>, more: Schema = {}): Schema {
  return { type: "object", properties, ...more };
}

/** Keeps the fields that it does not name. */
export function opaque(properties?: Record<string, Schema>, more: Schema = {}): Schema {
  return { type: "object", "x-kubernetes-preserve-unknown-fields": true, properties, ...more };
}

export function listOf(items: Schema, maxItems?: number): Schema {
  return { type: "array", items, maxItems };
}

export function described(description: string, schema: Schema): Schema {
  return { description, ...schema };
}

/** From messages to CEL rules. */
export function checked(rules: Record<string, string>): { "x-kubernetes-validations": object[] } {
  return { "x-kubernetes-validations": Object.entries(rules).map(([message, rule]) => ({ rule, message })) };
}
