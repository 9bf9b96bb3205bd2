import { createRequire } from "node:module";

export const { version } = createRequire(import.meta.url)("farlet/package.json") as { version: string };
