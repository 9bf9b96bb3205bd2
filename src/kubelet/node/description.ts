import { isDnsSubdomain, isLabelKey, isLabelValue } from "../../kube/api/names.ts";
import { isQuantity } from "../../kube/api/quantity.ts";
import type { NodeDescription } from "../../sdk/provider.ts";

/** Throws in the provider's own call, where the mistake is, rather than in a write that is retried for ever. */
export function checkDescription({ name, capacity, allocatable, labels = {} }: NodeDescription): void {
  if (typeof name !== "string" || !isDnsSubdomain(name)) {
    throw new Error(`"${name}" is no valid node name: use lower-case letters, digits, "-" and "."`);
  }
  for (const [resource, amount] of Object.entries({ ...capacity, ...allocatable })) {
    if (typeof amount !== "string" || !isQuantity(amount)) {
      throw new Error(`node ${name}: ${resource} must be a quantity as text, such as "4" or "16Gi"`);
    }
  }
  for (const [key, value] of Object.entries(labels)) {
    if (!isLabelKey(key) || typeof value !== "string" || !isLabelValue(value)) {
      throw new Error(`node ${name}: ${key}=${value} is no valid label`);
    }
  }
}
