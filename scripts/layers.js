// A rule for the linter, which holds the layers of src/ that docs/architecture.md shows.

import { dirname, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const src = fileURLToPath(new URL("../src", import.meta.url));

/** From the bottom up. A part imports only from the rows before its own. `*` makes each folder there a part. */
export const layers = [
  ["data/", "pki/", "version.ts"],
  ["async/", "telemetry/"],
  ["host/"],
  ["kube/api/"],
  ["kube/client/"],
  ["kube/runtime/"],
  ["probes/"],
  ["modules/protocol/"],
  ["sdk/"],
  ["images/", "relay/", "pods/protocol/", "modules/base/", "config/"],
  ["pods/supervisor/"],
  ["site/", "pods/hub/"],
  ["pods/client/"],
  ["exports/", "kubelet/", "storage/", "gateway/"],
  ["providers/*/", "controllers/*/", "admission/"],
  ["app/"],
  ["dev/"],
  ["cli/", "index.ts", "testing.ts"],
];

function partOf(path) {
  for (const [row, patterns] of layers.entries()) {
    for (const pattern of patterns) {
      const name = new RegExp(`^${pattern.replace("*", "[^/]+")}`).exec(path)?.[0];
      if (name) return { name, row };
    }
  }
}

/** Why one file may not import another. Both paths are relative to src/. */
export function whyForbidden(importer, imported) {
  const [from, to] = [importer, imported].map(partOf);
  if (!from || !to) return `${from ? imported : importer} is in no layer: give its folder one in scripts/layers.js`;
  if (from.name === to.name) return;
  if (/^(providers|controllers)\//.test(from.name) && to.name !== "exports/")
    return `${from.name} imports only what an outside author can, from exports/`;
  if (to.row >= from.row) return `${from.name} may not import ${to.name}, which is not below it`;
}

function create(context) {
  function check({ source }) {
    if (!source?.value?.startsWith(".")) return;
    const imported = resolve(dirname(context.filename), source.value);
    const message = whyForbidden(relative(src, context.filename), relative(src, imported));
    if (message) context.report({ node: source, message });
  }
  return {
    ImportDeclaration: check,
    ImportExpression: check,
    ExportNamedDeclaration: check,
    ExportAllDeclaration: check,
  };
}

export default { meta: { name: "farlet" }, rules: { layers: { create } } };
