import type { Controller } from "../controller.ts";
import type { Checker } from "./checker.ts";
import type { ControllerConfig } from "./config.ts";
import { isMap } from "../kube/is-map.ts";
import { z } from "zod";

/** Checks the keys under `controllers`. Naming one with no keys gives it its defaults. */
export async function resolveControllers(
  section: unknown,
  checker: Checker,
  known: readonly Controller[],
): Promise<ControllerConfig[]> {
  if (!isMap(section)) return [];
  await checker.check(
    z.strictObject(Object.fromEntries(known.map(({ name }) => [name, z.unknown().optional()]))),
    section,
    ["controllers"],
  );
  const resolved: ControllerConfig[] = [];
  for (const controller of known.filter(({ name }) => section[name] !== undefined)) {
    const checked = await checker.check(controller.options, section[controller.name] ?? {}, [
      "controllers",
      controller.name,
    ]);
    if (checked) resolved.push({ controller, options: checked.value });
  }
  return resolved;
}
