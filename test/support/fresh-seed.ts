// The global setup of the project `properties`, whose every run tries new inputs.

import { randomInt } from "node:crypto";
import type { TestProject } from "vitest/node";

declare module "vitest" {
  interface ProvidedContext {
    seed?: number;
  }
}

export default function setup(project: TestProject) {
  const seed = Number(process.env.SEED ?? randomInt(2 ** 31));
  console.log(`The property tests run with SEED=${seed}`);
  project.provide("seed", seed);
}
