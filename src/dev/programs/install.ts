import { closeSync, fsyncSync, openSync } from "node:fs";
import { basename, join } from "node:path";
import { messageOf } from "../../data/errors.ts";
import { helpers } from "../../host/helpers/pins.ts";
import { inCache, prefixOf, writeReceipt } from "../../host/program-cache.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { formatVersion, type Paths, pathsIn, type Software } from "../../host/software.ts";
import { findConda, installFromConda } from "./conda.ts";
import { installFromDebian } from "./debian-archive/install.ts";
import { fetchMicromamba } from "./micromamba.ts";
import { onPath, versionOf } from "./on-host.ts";
import { xz } from "./pins.ts";
import { installFromRelease } from "./release.ts";
import type { Search } from "./search.ts";

interface Route {
  from: string;
  run(): Promise<void>;
}

interface Place {
  prefix: string;
  scratch: string;
}

/** Installs into the cache, whose lock the caller holds, by the first route that works. */
export async function install(software: Software, scratch: string, search: Search): Promise<Paths> {
  const place = { prefix: prefixOf(software, search.env), scratch };
  const causes: string[] = [];
  const routes = software.fromDebian ? [debianRoute(software, place, search)] : routesOf(software, place, search);
  if (!software.fromDebian && findConda(search.env) === undefined)
    causes.push("from conda-forge: none of micromamba, mamba and conda is on PATH");

  for (const route of routes) {
    search.progress(`Installing ${software.name} from ${route.from}`, "step");
    try {
      await removeTree(place.prefix);
      await route.run();
      return await finish(software, place.prefix, search);
    } catch (error) {
      await removeTree(place.prefix);
      search.signal?.throwIfAborted();
      causes.push(`from ${route.from}: ${messageOf(error)}`);
      if (route !== routes.at(-1)) search.progress(`Could not install ${software.name} ${causes.at(-1)}`, "notice");
    }
  }
  throw new Error(
    [
      `cannot install ${software.name}`,
      ...causes.map((cause) => `  ${cause.replaceAll("\n", "\n    ")}`),
      `Or put ${software.programs.join(", ")} (version ${software.needs}) on PATH${ofControlPlane(software) ? ", or in the folder FARLET_BIN_DIR" : ""}.`,
    ].join("\n"),
  );
}

function ofControlPlane(software: Software): boolean {
  return software.release !== undefined && !helpers.includes(software);
}

function routesOf(software: Software, place: Place, search: Search): Route[] {
  const routes: Route[] = [];
  const conda = findConda(search.env);
  if (conda !== undefined)
    routes.push({
      from: `conda-forge with ${basename(conda)}`,
      run: () => installFromConda(conda, software, place, search),
    });
  // One mirror of conda-forge serves all the helpers that it has.
  if (!ofControlPlane(software))
    routes.push({
      from: "conda-forge with a micromamba of its own",
      async run(): Promise<void> {
        const env = { ...search.env, MAMBA_ROOT_PREFIX: join(place.scratch, "root") };
        await installFromConda(await fetchMicromamba(place.scratch, search), software, place, { ...search, env });
      },
    });
  if (software.release)
    routes.push({ from: "its release downloads", run: () => installFromRelease(software, place, search) });
  return routes;
}

function debianRoute(software: Software, place: Place, search: Search): Route {
  return {
    from: "Debian's archive",
    async run(): Promise<void> {
      const found = (await onPath(xz, search)) ?? inCache(xz, search.env) ?? (await install(xz, place.scratch, search));
      await installFromDebian(software, { ...place, ...(found as Paths<"xz">) }, search);
    },
  };
}

/** The receipt is given only for programs that run here, and that have reached the disk. */
async function finish(software: Software, prefix: string, search: Search): Promise<Paths> {
  const paths = pathsIn(join(prefix, "bin"), software);
  for (const [program, path] of Object.entries(paths)) {
    const version = await versionOf(path, software, search);
    if (!software.fits(version)) throw new Error(`its ${program} is ${formatVersion(version)}, not ${software.needs}`);
    const fd = openSync(path, "r");
    try {
      fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
  }
  writeReceipt(prefix, paths);
  return paths;
}
