import { builtIn } from "../../dist/app/built-in.js";
import { inputSchemaOf } from "../../dist/config/json-schema.js";
import { commonSchema, topLevelSchema } from "../../dist/config/schema.js";
import { notice, table } from "./markdown.js";

const pages = {
  local: "providers.md#local",
  simulated: "providers.md#simulated",
  slurm: "slurm.md",
  cluster: "../guides/cluster.md",
  modules: "../guides/modules.md",
  nodeLifecycle: "../guides/node-controller.md",
  podCIDR: "../guides/node-controller.md",
  collaSet: "../guides/collaset.md",
};

const code = (value) => `\`${typeof value === "string" ? value : JSON.stringify(value).replaceAll(",", ", ")}\``;

function defaultOf({ default: value }, stated, isRequired) {
  if (isRequired) return "required";
  if (stated) return stated;
  if (value === undefined || value === "" || (typeof value === "object" && Object.keys(value).length === 0)) return "";
  return value.length > 10 && Array.isArray(value) ? "[a list](slurm.md#annotations)" : code(value);
}

function rowsOf({ properties = {}, required = [] }, prefix = "") {
  return Object.entries(properties).flatMap(([name, key]) => {
    if (!key.description && !key.properties) throw new Error(`the key ${prefix}${name} has no description`);
    const [meaning, stated] = key.description?.split(/(?:^|\. )Default: /) ?? [];
    const all = key.enum ?? key.items?.enum ?? [];
    const choices = all.every((one) => meaning.includes(code(one))) ? [] : all;
    const text = [meaning, choices.length > 0 && `${key.enum ? "One" : "Any"} of ${choices.map(code).join(", ")}`];
    const row = [code(prefix + name), defaultOf(key, stated, required.includes(name)), text.filter(Boolean).join(". ")];
    return [...(key.description ? [row] : []), ...rowsOf(key, `${prefix}${name}.`)];
  });
}

function section(title, schema) {
  const rows = rowsOf(inputSchemaOf(schema));
  const link = pages[title] ? `See [its page](${pages[title]}).\n\n` : "";
  return `## ${title}\n\n${link}${rows.length > 0 ? table([["Key", "Default", "Meaning"], ...rows]) : "It has no keys."}\n`;
}

export function keyReference() {
  return [
    `# Configuration keys\n\n${notice}\n\n[Configuration](configuration.md) says how the file is written and checked.\n`,
    section("Top level", topLevelSchema),
    section("Every provider", commonSchema),
    ...builtIn.providers.map(({ type, options }) => section(type, options)),
    ...builtIn.controllers.map(({ name, options }) => section(name, options)),
  ].join("\n");
}
