import { existsSync } from "node:fs";
import { isBuiltin } from "node:module";
import { isAbsolute, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { withDeadline } from "../async/time.ts";
import { errorCode, messageOf } from "../data/errors.ts";
import { isMap } from "../data/is-map.ts";
import { resolvePath } from "../host/resolve-path.ts";
import { isLabelValue } from "../kube/api/names.ts";
import type { Provider } from "../sdk/provider.ts";
import { whyUnreadable } from "./file-errors.ts";
import { quote } from "./key-path.ts";
import { listOf, nearMiss } from "./suggest.ts";

const importDeadlineMs = 60_000;
const packageName = /^(@[\w.-]+\/)?\w[\w.-]*(\/[\w./-]+)?$/;

/** Finds the provider that an entry's `type` names, or throws with a message for the user. */
export async function loadProvider(type: string, baseDir: string, known: readonly Provider[]): Promise<Provider> {
  // Extensions come after the built-in providers, and may replace one.
  const found = known.findLast((provider) => provider.type === type);
  if (found) return found;

  const isPath = isAbsolute(type) || /^(\.\.?|~)(\/|$)/.test(type);
  const url = isPath ? await fileUrl(resolvePath(baseDir, type)) : await packageUrl(type, baseDir, known);
  let exported: Record<string, unknown>;
  try {
    exported = await withDeadline(importDeadlineMs, undefined, () => import(url) as Promise<Record<string, unknown>>);
  } catch (error) {
    throw new Error(`${type} failed to load: ${messageOf(error).split("\n")[0]}${loadingHint(error)}`, {
      cause: error,
    });
  }
  return providerIn(exported, type);
}

function loadingHint(error: unknown): string {
  if (errorCode(error) === "ERR_UNKNOWN_FILE_EXTENSION") return "; compile it, and name the JavaScript file";
  if (messageOf(error).includes("package 'farlet'")) return "; install farlet in the provider's folder too";
  return messageOf(error).includes("outside a module") ? '; call it .mjs, or set "type": "module" in package.json' : "";
}

async function fileUrl(path: string): Promise<string> {
  const reason = await whyUnreadable(path);
  if (reason !== undefined) throw new Error(reason);
  return pathToFileURL(path).href;
}

async function packageUrl(type: string, baseDir: string, known: readonly Provider[]): Promise<string> {
  const types = [...new Set(known.map((provider) => provider.type))];
  const unknown = `unknown provider ${quote(type)}`;
  // A slip of the finger must not run whatever package has that name.
  const meant = nearMiss(type, types);
  if (meant !== undefined) throw new Error(`${unknown}; did you mean ${quote(meant)}?`);

  if (packageName.test(type) && !isBuiltin(type)) {
    const { resolve: resolveImport } = await import("import-meta-resolve");
    for (const folder of new Set([baseDir, process.cwd()])) {
      try {
        return resolveImport(type, pathToFileURL(join(folder, "/")).href);
      } catch (error) {
        if (errorCode(error) === "ERR_MODULE_NOT_FOUND") continue;
        throw new Error(`${type} failed to load: ${messageOf(error)}`, { cause: error });
      }
    }
  }
  if (/\.[cm]?[jt]s$/.test(type) && existsSync(resolve(baseDir, type))) {
    throw new Error(`${unknown}; for the file of that name, write ./${type}`);
  }
  const choices = [...types.map(quote), "a path such as ./my-provider.js", "the name of an installed package"];
  throw new Error(`${unknown}; use ${listOf(choices, "or")}`);
}

function isProvider(value: unknown): value is Provider {
  return isMap(value) && typeof value.type === "string" && typeof value.start === "function";
}

function providerIn(exported: Record<string, unknown>, type: string): Provider {
  // A module compiled to CommonJS has its default export one level down.
  const provider = [exported.default, isMap(exported.default) && exported.default.default].find(isProvider);
  if (!provider) {
    const named = Object.keys(exported).find((name) => isProvider(exported[name]));
    const fix = named ? `add "export default ${named}"` : 'its default export needs a "type" and a "start" function';
    throw new Error(`${type} exports no provider; ${fix}`);
  }
  if (provider.type === "" || !isLabelValue(provider.type)) {
    throw new Error(`${type} calls its provider ${quote(provider.type)}, which cannot be the value of a taint`);
  }
  const options = provider.options as Partial<Provider["options"]>;
  if (options !== undefined && typeof options?.["~standard"]?.validate !== "function") {
    throw new Error(`the options of ${type} are not a Standard Schema, such as one made with zod`);
  }
  return provider;
}
