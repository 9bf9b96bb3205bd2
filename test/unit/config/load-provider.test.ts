import { expect, test } from "vitest";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { load, providers, refusal } from "./fixtures.ts";

const moduleOf = (type: string, more = "") => `export default { type: "${type}", start() {}, ${more} };`;
const schemaOf = (body: string) => `options: { "~standard": { version: 1, vendor: "own", validate: ${body} } }`;

function packageOf(name: string, source: string) {
  return {
    [`node_modules/${name}/package.json`]: JSON.stringify({ name, exports: { import: "./lib/main.mjs" } }),
    [`node_modules/${name}/lib/main.mjs`]: source,
  };
}

test.each([
  ["./sub/own.mjs", { "sub/own.mjs": moduleOf("own") }],
  ["./own.cjs", { "own.cjs": 'exports.default = { type: "own", start() {} };' }],
  ["@acme/provider", packageOf("@acme/provider", moduleOf("own"))],
  ["fleet-of-mine", packageOf("fleet-of-mine", moduleOf("own"))],
])("%s is loaded, and its type names the node", async (type, files) => {
  const config = await load(`providers: [{ type: "${type}", size: 1 }]`, files);
  expect(config.providers).toMatchObject([{ provider: { type: "own" }, node: "own", options: { size: 1 } }]);
});

test.each([
  ["./gone.mjs", {}, "DIR/gone.mjs does not exist"],
  ["./a.mjs", { "a.mjs": 'throw new Error("no licence")' }, "./a.mjs failed to load: no licence"],
  ["./a.mjs", { "a.mjs": "export default 1" }, './a.mjs exports no provider; its default export needs a "type"'],
  ["./a.mjs", { "a.mjs": 'export const p = { type: "p", start() {} }' }, 'add "export default p"'],
  ["./a.mjs", { "a.mjs": moduleOf("a b") }, 'calls its provider "a b"'],
  ["./a.mjs", { "a.mjs": moduleOf("Big") }, 'node: is required, since the type "Big" is not a valid node name'],
  ["./a.mjs", { "a.mjs": moduleOf("a", "options: {}") }, "are not a Standard Schema"],
  [
    "./a.mjs",
    { "a.mjs": moduleOf("a", schemaOf('() => { throw new Error("bug") }')) },
    "failed to check its keys: bug",
  ],
  ["a.mjs", { "a.mjs": moduleOf("a") }, "for the file of that name, write ./a.mjs"],
  ["not-installed", {}, 'unknown provider "not-installed"; use "fleet", "machine", "bare", a path'],
  ["cluster", {}, 'unknown provider "cluster"'],
  ["flete", packageOf("flete", 'throw new Error("imported")'), 'unknown provider "flete"; did you mean "fleet"?'],
  // It is installed in the current folder only.
  ["commander", {}, "commander exports no provider"],
])("%s is refused (%#)", async (type, files, message) => {
  expect(await refusal(`providers: [type: ${type}]`, files)).toEqual([expect.stringContaining(message)]);
});

test("the issues of any Standard Schema are located", async () => {
  const schema = schemaOf('async () => ({ issues: [{ message: "is odd", path: [{ key: "sizes" }, 1] }] })');
  expect(await refusal("providers:\n- type: ./a.mjs\n  sizes: [2, 3]", { "a.mjs": moduleOf("a", schema) })).toEqual([
    "3:14: providers[0].sizes[1]: is odd",
  ]);
});

test("an extension replaces the built-in provider of its type", async () => {
  const extension = { ...providers[2]! };
  const input = { providers: [{ type: "bare" }] };
  const config = await resolveConfig(input, { baseDir: ".", providers: [...providers, extension] });
  expect(config.providers[0]!.provider).toBe(extension);
});
