import { z } from "zod";
import { isMap } from "../data/is-map.ts";
import type { Controller } from "../sdk/controller.ts";
import type { Checker } from "./checker.ts";
import type { ControllerConfig } from "./config.ts";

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
