// The programs with which the tests' pods ask for names and call Services.

import { debianPackage } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";

/** The folder that holds their Debian packages. Only the first call needs a network. */
export const networkTools = () =>
  debianPackage(cacheDir(process.env), "dig-and-netcat", {
    packages: ["bind9-dnsutils", "bind9-libs", "netcat-openbsd"],
    withLibraries: true,
  });
