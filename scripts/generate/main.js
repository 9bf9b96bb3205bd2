// `npm run generate` writes the files that follow from the source. A test fails while one is out of date.

import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { builtIn } from "../../dist/app/built-in.js";
import { configJsonSchema } from "../../dist/config/json-schema.js";
import { chartData, chartFile, valuesSchema } from "./chart.js";
import { featureTable } from "./feature-table.js";
import { keyReference } from "./key-reference.js";

const json = (value) => `${JSON.stringify(value, null, 2)}\n`;
const line = (value) => `${JSON.stringify(value)}\n`;

/** By their path in the repository. */
export const generated = {
  "docs/reference/pod-features.md": featureTable,
  "docs/reference/keys.md": keyReference,
  "deploy/farlet.schema.json": () => json(configJsonSchema(builtIn)),
  "deploy/helm/farlet/Chart.yaml": chartFile,
  "deploy/helm/farlet/generated.json": () => line(chartData()),
  "deploy/helm/farlet/values.schema.json": () => line(valuesSchema()),
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, make] of Object.entries(generated))
    writeFileSync(new URL(`../../${path}`, import.meta.url), make());
}
