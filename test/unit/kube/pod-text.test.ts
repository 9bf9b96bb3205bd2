import fc from "fast-check";
import { expect, test } from "vitest";
import { goJson } from "../../../src/kube/api/go-json.ts";
import { withoutManagedFields } from "../../../src/kube/api/pod-text.ts";

const text = fc.oneof(
  fc.string(),
  fc.constantFrom(',"managedFields":[', ']},"spec":{', '"name":', "managedFields", "\\"),
);
const pod = fc
  .record({ annotations: fc.dictionary(text, text), manager: text, isManaged: fc.boolean() })
  .map(({ annotations, manager, isManaged }) => {
    const managedFields = isManaged ? [{ manager, fieldsV1: { "f:spec": { 'k:{"name":"c"}': {} } } }] : undefined;
    return {
      metadata: { name: "p", annotations, ownerReferences: [{ name: "o" }], managedFields },
      spec: { containers: [{ name: manager }] },
    };
  });

test("only the managed fields are cut from a list of pods, and nothing from one whose keys were sorted", () => {
  fc.assert(
    fc.property(fc.array(pod), (items) => {
      const lean = items.map(({ metadata, spec }) => ({ metadata: { ...metadata, managedFields: undefined }, spec }));
      expect(withoutManagedFields(JSON.stringify({ items }))).toBe(JSON.stringify({ items: lean }));
      expect(withoutManagedFields(goJson({ items }))).toBe(goJson({ items }));
    }),
  );
});
