import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** A plugin for rolldown that collects the licences of the libraries in its bundles, which must travel with their code. */
export function bundledLicences() {
  const folders = new Set();

  function generateBundle(_, bundle) {
    for (const id of Object.values(bundle).flatMap(({ moduleIds = [] }) => moduleIds)) {
      const folder = /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0];
      if (folder) folders.add(folder);
    }
  }

  function noticeOf(folder) {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), "utf8"))].join(
      "\n\n",
    );
  }

  const text = () =>
    [...folders]
      .toSorted((a, b) => (a < b ? -1 : 1))
      .map(noticeOf)
      .join(`\n${"-".repeat(80)}\n`);
  return { name: "bundled-licences", generateBundle, api: { text } };
}
