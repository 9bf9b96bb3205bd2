import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { cluster, temporaryDir, uniqueName } from "./cluster.ts";
import { documentedRights } from "./documented-rights.ts";

/** A kubeconfig for the shared cluster, with the rights that the manual lists and no others. */
export async function documentedAccount() {
  const name = uniqueName("farlet");
  const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name } };
  await cluster.kubectl(["create", "-f", "-"], { input: JSON.stringify({ ...role, rules: documentedRights() }) });
  await cluster.kubectl(["create", "serviceaccount", name]);
  await cluster.kubectl([
    "create",
    "clusterrolebinding",
    name,
    "--clusterrole",
    name,
    `--serviceaccount=default:${name}`,
  ]);
  const token = (await cluster.kubectl(["create", "token", name])).trim();
  const config = JSON.parse(await cluster.kubectl(["config", "view", "--flatten", "--minify", "-o", "json"]));
  config.users[0].user = { token };
  const path = join(temporaryDir(), "kubeconfig");
  writeFileSync(path, JSON.stringify(config));
  return path;
}
