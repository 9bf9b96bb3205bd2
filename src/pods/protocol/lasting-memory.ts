import { existsSync, readdirSync, readFileSync, statfsSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { ignoringErrors } from "../../data/errors.ts";

const tmpfsMagic = 0x1021994;
const lastSystemUser = 999;

/** The last setting counts, and drop-ins come after the main file in the order of their names. */
function removesIpc(root: string): boolean {
  const folders = ["etc", "run", "usr/local/lib", "usr/lib"].map((prefix) => join(root, prefix, "systemd"));
  const first = (name: string): string[] =>
    folders
      .map((folder) => join(folder, name))
      .filter(existsSync)
      .slice(0, 1);
  const dropIns = folders
    .map((folder) => join(folder, "logind.conf.d"))
    .flatMap((folder) => (existsSync(folder) ? readdirSync(folder) : []))
    .filter((name) => name.endsWith(".conf"))
    .sort();
  const text = ["logind.conf", ...dropIns.map((name) => `logind.conf.d/${name}`)]
    .flatMap(first)
    .map((path) => readFileSync(path, "utf8"))
    .join("\n");
  // A distribution that changes the default shows it in a comment.
  const setting = [...text.matchAll(/^\s*RemoveIPC\s*=\s*(\w+)/gm)].at(-1) ?? /^#RemoveIPC=(\w+)/m.exec(text);
  return !/^(no?|f(alse)?|off|0)$/i.test(setting?.[1] ?? "yes");
}

/** Whether systemd empties this user's part of /dev/shm at their last logout, under whatever still runs. */
export function isWipedAtLogout(user: { uid: number; username: string }, root = "/"): boolean {
  // Installing systemd makes the second, and only booting with it the first.
  const hasLogind = ["system", "seats"].every((name) => existsSync(join(root, "run/systemd", name)));
  const lingers = existsSync(join(root, "var/lib/systemd/linger", user.username));
  return hasLogind && user.uid > lastSystemUser && !lingers && removesIpc(root);
}

/** Why Secrets cannot be kept in this folder. A running pod that lost its token would be worse off than one with it on disk. */
export function whyNotForSecrets(shared: string): string | undefined {
  try {
    if (statfsSync(shared).type !== tmpfsMagic) return `${shared} is no tmpfs`;
    // A user that the host cannot name cannot log in either.
    const user = ignoringErrors(() => userInfo());
    if (!user || !isWipedAtLogout(user)) return undefined;
    return `systemd empties ${shared} when ${user.username} logs out; run loginctl enable-linger`;
  } catch {
    return `${shared} or systemd's settings cannot be read`;
  }
}
