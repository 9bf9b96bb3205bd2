import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { cluster, temporaryDir, uniqueName, type Cluster } from "./cluster.ts";
import { documentedRights } from "./documented-rights.ts";

/** A kubeconfig with the rights that the manual lists and no others. */
export async function documentedAccount(home = cluster) {
  const name = uniqueName("farlet");
  const role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", metadata: { name } };
  await home.kubectl(["create", "-f", "-"], { input: JSON.stringify({ ...role, rules: documentedRights() }) });
  await home.kubectl(["create", "serviceaccount", name]);
  await home.kubectl(["create", "clusterrolebinding", name, "--clusterrole", name, `--serviceaccount=default:${name}`]);
  return kubeconfigFor(home, "default", name);
}

/** The path of a kubeconfig with a token of that service account. */
export async function kubeconfigFor(home: Cluster, namespace: string, name: string) {
  const token = (await home.kubectl(["-n", namespace, "create", "token", "--duration=4h", name])).trim();
  const config = JSON.parse(await home.kubectl(["config", "view", "--flatten", "--minify", "-o", "json"]));
  config.users[0].user = { token };
  const path = join(temporaryDir(), "kubeconfig");
  writeFileSync(path, JSON.stringify(config));
  return path;
}
