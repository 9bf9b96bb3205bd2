// Stand-ins for the images that the tests name, made from busybox, Debian's packages and upstream's own programs.

import { readFileSync } from "node:fs";
import { machine } from "node:os";
import { join } from "node:path";
import { programIn } from "../../../src/dev/programs/debian.ts";
import { candidatesOnPath } from "../../../src/host/programs.ts";
import { withLibraries, type TestImage } from "../../support/images.ts";
import { networkTools } from "../network-tools.ts";
import { programsDir } from "../programs.ts";

const built = (name: string, mode = 0o755) => ({ content: readFileSync(join(programsDir(), name)), mode });
const ofHost = (place: string, name: string) => withLibraries(place, candidatesOnPath(name, process.env)[0]);

const Env = ["PATH=/usr/local/bin:/usr/bin:/bin"];
const idle = ["sh", "-c", 'trap "exit 0" TERM INT; sleep 2147483647 & wait'];

/** Debian's busybox shell drops variables with a dash in their name, and prefers its own applets to PATH. */
const bashAsShell = () => ({ ...ofHost("/bin/bash", "bash"), "/bin/sh": { link: "bash" } });

/** They take the place of busybox's applets, of which `nc` has no UDP. */
async function networkClients() {
  const folder = await networkTools();
  const libraries = join(folder, "usr/lib", `${machine()}-linux-gnu`);
  const unpacked = (place: string, name: string) => withLibraries(place, programIn(folder, name)!, libraries);
  return {
    ...bashAsShell(),
    ...ofHost("/bin/getent", "getent"),
    ...unpacked("/bin/dig", "dig"),
    ...unpacked("/bin/nslookup", "nslookup"),
    ...unpacked("/bin/nc", "nc.openbsd"),
  };
}

const agnhost = async (): Promise<TestImage> => ({
  config: { Env, Entrypoint: ["/agnhost"], Cmd: ["pause"] },
  files: {
    ...(await networkClients()),
    ...ofHost("/usr/bin/curl", "curl"),
    "/agnhost": built("agnhost"),
    "/agnhost-2": { link: "agnhost" },
    "/localhost.crt": built("localhost.crt", 0o644),
    "/localhost.key": built("localhost.key", 0o644),
    "/uploads/": {},
    "/home/user-defined-in-image/": { mode: 0o2755, uid: 1000, gid: 1000 },
    "/etc/passwd": `root:x:0:0:root:/root:/bin/sh
nobody:x:65534:65534:nobody:/:/bin/false
user-defined-in-image:x:1000:1000::/home/user-defined-in-image:/bin/sh
`,
    "/etc/group": `root:x:0:
nobody:x:65534:
user-defined-in-image:x:1000:
group-defined-in-image:x:50000:user-defined-in-image
`,
  },
});

/** By the repository's name. */
export const images: Record<string, () => TestImage | Promise<TestImage>> = {
  agnhost,
  busybox: () => ({ config: { Env }, files: { "/home/": { uid: 65534, gid: 65534 } } }),
  "jessie-dnsutils": async () => ({ config: { Env }, files: await networkClients() }),
  // No test calls this server.
  nginx: () => ({ config: { Env, Cmd: idle } }),
  nonewprivs: () => ({ config: { Env, Cmd: ["nnp"] }, files: { "/usr/local/bin/nnp": built("nonewprivs", 0o6755) } }),
  pause: () => ({ config: { Env, User: "65535:65535", Entrypoint: idle, Cmd: undefined } }),
};

export const busyboxWithBash = (): TestImage => ({ config: { Env }, files: bashAsShell() });
