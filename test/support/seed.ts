import fc from "fast-check";
import { inject } from "vitest";

// A fixed seed makes every run of the unit tests the same.
fc.configureGlobal({ seed: inject("seed") ?? Number(process.env.SEED ?? 1) });
