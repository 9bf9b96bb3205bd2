/** zod schemas for the values that providers' options often hold. */

import { isIP } from "node:net";
import { z } from "zod";
import { parseDuration } from "../data/duration.ts";
import { messageOf } from "../data/errors.ts";
import { isLabelKey } from "../kube/api/names.ts";
import { isQuantity, parseQuantity } from "../kube/api/quantity.ts";

/** A transform from a parser that throws: the error's message becomes the issue's. */
export function parsedBy<In, Out>(parse: (value: In) => Out): (value: In, context: z.RefinementCtx) => Out {
  return (value, context) => {
    try {
      return parse(value);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
      return z.NEVER;
    }
  };
}

/** A duration such as `1m30s` or `3d`, as milliseconds. */
export const duration = z
  .string({ error: "must be a duration with a unit, such as 40s or 1m30s" })
  .transform(parsedBy(parseDuration));

function quantityText(value: string | number): string {
  const text = String(value);
  if (!isQuantity(text)) {
    throw new Error(`${JSON.stringify(text)} is not a quantity; write one such as 2, 500m, 16Gi or 1T`);
  }
  if (parseQuantity(text) < 0n) throw new Error(`must not be negative, as ${text} is`);
  return text;
}

/** Any but Kubernetes's own needs a domain, so a slip such as `cpus` is no resource. */
function isResourceName(name: string): boolean {
  return isLabelKey(name) && /^(cpu|memory|pods|ephemeral-storage|hugepages-.+|.+\/.+)$/.test(name);
}

export const quantity = z
  .union([z.string(), z.number()], { error: "must be a quantity, such as 2, 500m or 16Gi" })
  .transform(parsedBy(quantityText));

/** Quantities by resource name, such as `{ cpu: 8, memory: "16Gi" }`. Numbers become text. */
export const resources = z.record(
  z.string().refine(isResourceName, "is not a resource name; write one such as cpu, memory or example.com/gpu"),
  quantity,
);

function parseAddress(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:(?:\[(.+)\]|([^:]*)):)?(\d{1,5})$/.exec(text.trim()) ?? [];
  const host = bracketed ?? (plain === "localhost" || !plain ? "127.0.0.1" : plain);
  if (!isIP(host) || !(Number(port) > 0 && Number(port) < 65_536)) {
    throw new Error("must be an address and a port, such as 127.0.0.1:7777");
  }
  return { host, port: Number(port) };
}

/** An address and a port, or a port on loopback. */
export const listenAddress = z.union([z.string(), z.number()]).transform(parsedBy((value) => parseAddress(`${value}`)));
