// Writes src/kube/client/protobuf/messages.ts from the Go types of the Kubernetes that the benchmarks' peer is built with.
// It needs Go, to find their source. Run it for each new release of Kubernetes: until then, its pods are read as JSON.

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

function download(module) {
  return JSON.parse(execFileSync("go", ["-C", "bench/peers/virtual-kubelet", "mod", "download", "-json", module]));
}

const [api, machinery] = ["k8s.io/api", "k8s.io/apimachinery"].map(download);
const source = [`${api.Dir}/core/v1/types.go`, `${machinery.Dir}/pkg/apis/meta/v1/types.go`]
  .map((file) => readFileSync(file, "utf8").replaceAll(/^\s*\/\/.*$/gm, ""))
  .join("\n");
const structs = new Map(Array.from(source.matchAll(/^type (\w+) struct \{(.*?)^\}/gms), (match) => match.slice(1)));
const aliases = new Map(Array.from(source.matchAll(/^type (\w+) ([^\s{]+)$/gm), (match) => match.slice(1)));
aliases.set("UID", "string");
const scalars = new Set(["string", "bool", "int32", "int64"]);

/** Go's own notation, with no package and no alias. The key of every map is a string. */
function plainType(type) {
  const [, prefix = "", name] = /^(\*|\[\]|map\[\w+\])?(?:\w+\.)?(\w+)$/.exec(type);
  return prefix.replace(/\[\w+\]/, "[]") + (aliases.has(name) ? plainType(aliases.get(name)) : name);
}

// Their Go types write their own JSON, and have no tags.
const messages = {
  Time: ["1 seconds int64", "2 nanos int32"],
  Quantity: ["1 string string"],
  IntOrString: ["1 type int64", "2 intVal int32", "3 strVal string"],
  TypeMeta: ["1 apiVersion string", "2 kind string"],
};

function describe(name) {
  if (scalars.has(name) || name in messages) return;
  const fields = (messages[name] = []);
  for (const [, goType, tags] of structs.get(name).matchAll(/(\S+)\s+`(.*)`/g)) {
    const number = /protobuf:"\w+,(\d+)/.exec(tags)?.[1];
    const [key, ...options] = /json:"(.*?)"/.exec(tags)[1].split(",");
    if (!number) continue;
    const type = key === "managedFields" ? "ignored" : plainType(goType);
    const isOptional = options.includes(type === "Time" ? "omitzero" : "omitempty");
    fields.push(`${number} ${key || "..."}${isOptional ? "?" : ""} ${type}`);
    if (type !== "ignored") describe(/\w+$/.exec(type)[0]);
  }
}

for (const root of ["PodList", "Status"]) describe(root);
const output = "src/kube/client/protobuf/messages.ts";
writeFileSync(
  output,
  `// Written by scripts/protobuf-messages.js, from k8s.io/api ${api.Version}.

/** Each field's number, key and Go type, in the order of its JSON. \`?\` leaves an empty value out, and \`...\` is inlined. */
export const messages: Record<string, string> = {
${Object.entries(messages)
  .map(([name, fields]) => `  ${name}: "${fields.join(", ")}",\n`)
  .join("")}};
`,
);
execFileSync("node_modules/.bin/oxfmt", [output]);
