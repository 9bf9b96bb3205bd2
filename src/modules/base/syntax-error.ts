import { spawnSync } from "node:child_process";

/**
 * The file, the line and its text for a module that cannot be parsed. Node.js prints these only for an error that ends
 * a process, so one of its own parses the module again. An import that cannot be linked keeps it from running any code.
 */
export function placeOfSyntaxError(entry: string): string | undefined {
  const source = `import ${JSON.stringify(entry)}; import { nothing } from "data:text/javascript,";`;
  const { stderr } = spawnSync(process.execPath, ["--input-type=module", "--eval", source], {
    env: {},
    encoding: "utf8",
    timeout: 10_000,
  });
  return /^file:(?!.*\[eval).*:\d+\n.*\n.*/m.exec(stderr ?? "")?.[0];
}
