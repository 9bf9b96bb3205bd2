// Scripts stand in for the programs and for conda, and a local server for the release hosts.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import { create } from "tar";
import { describe, expect, onTestFinished, test } from "vitest";
import { findPrograms, type FindOptions } from "../../../src/dev/programs/find.ts";
import { etcd, kubernetesClient, kubernetesServer } from "../../../src/dev/programs/pins.ts";
import { findChecksum } from "../../../src/dev/programs/release.ts";
import { identify } from "../../../src/host/process-identity.ts";
import { cacheDir, prefixOf } from "../../../src/host/program-cache.ts";
import { formatVersion, parseVersion, type Software } from "../../../src/host/software.ts";
import { scratchDir, writeScript } from "./fixtures.ts";

const arch = process.arch === "x64" ? "amd64" : "arm64";
const kubectlUrl = `/k8s/v1.34.3/bin/linux/${arch}/kubectl`;
const sha256 = (content: string | Buffer) => createHash("sha256").update(content).digest("hex");

async function setUp() {
  const root = scratchDir();
  const files = new Map<string, string | Buffer>();
  const requests: string[] = [];
  const stalled = new Set<string>();
  const server = createServer(({ url = "" }, response) => {
    requests.push(url);
    if (stalled.has(url)) response.write("#!/bin");
    else response.writeHead(files.has(url) ? 200 : 404).end(files.get(url));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const env: NodeJS.ProcessEnv = {
    PATH: `${root}/first:${root}/second`,
    FARLET_CACHE_DIR: `${root}/cache`,
    FARLET_KUBERNETES_MIRROR: `${base}/k8s/`,
    FARLET_ETCD_MIRROR: `${base}/etcd`,
  };
  const said: string[] = [];
  return {
    root,
    env,
    files,
    requests,
    stalled,
    said,
    find: (wanted: Software[], options: FindOptions = {}) =>
      findPrograms(wanted, { env, progress: (message) => void said.push(message), ...options }),
    program: (path: string, version: string) => writeScript(join(root, path), `echo "Version: v${version}"`),
    publish: (name: string) => {
      const content = `#!/bin/sh\necho "${name} v1.34.3"\n`;
      const url = kubectlUrl.replace("kubectl", name);
      files.set(url, content).set(`${url}.sha256`, sha256(content));
    },
    /** A conda that notes its arguments, installs kubectl and then does `after`. */
    conda: (name: string, after = "") =>
      writeScript(
        join(root, "second", name),
        `PATH='${process.env.PATH}'
        echo "$*" >> ${root}/calls
        while [ "$1" != --prefix ]; do shift; done
        mkdir "$2" "$2/bin" || exit 1
        printf '#!/bin/sh\\necho v1.34.3\\n' > "$2/bin/kubectl"
        chmod +x "$2/bin/kubectl"
        ${after}`,
      ),
    calls: () => readFileSync(join(root, "calls"), "utf8").trim().split("\n"),
  };
}

describe("a named folder", () => {
  test("comes before PATH, and the option before FARLET_BIN_DIR", async () => {
    const { root, env, find, program } = await setUp();
    program("first/etcd", "3.4.16");
    const [byVariable, byOption] = [program("a/etcd", "3.5.1"), program("b/etcd", "3.5.1")];
    env.FARLET_BIN_DIR = join(root, "a");
    expect(await find([etcd])).toEqual({ etcd: byVariable });
    expect(await find([etcd], { binDir: join(root, "b") })).toEqual({ etcd: byOption });
  });

  test("is used whatever its version, and may leave other software to PATH", async () => {
    const { root, find, program, said } = await setUp();
    const paths = { kubectl: program("a/kubectl", "1.30.0"), etcd: program("first/etcd", "3.4.16") };
    expect(await find([kubernetesClient, etcd], { binDir: join(root, "a") })).toEqual(paths);
    expect(said).toEqual([expect.stringContaining("though it is 1.30.0"), expect.stringContaining("has no etcd")]);
  });

  test("is an error when it is missing, or holds only some of the servers", async () => {
    const { root, find, program } = await setUp();
    const binDir = join(root, "a");
    await expect(find([etcd], { binDir })).rejects.toThrow("is not a folder");
    program("a/kube-apiserver", "1.34.0");
    await expect(find([kubernetesServer], { binDir })).rejects.toThrow(
      "has no kube-scheduler, kube-controller-manager",
    );
  });
});

describe("PATH", () => {
  test.each([
    ["echo v1.32.4-dispatcher", "it is 1.32.4, and farlet needs 1.33 to 1.35"],
    ["echo broken >&2; exit 3", "exit code 3: broken"],
    ["echo hello", "does not print a version"],
  ])("passes over a kubectl that does `%s`, and says so", async (body, reason) => {
    const { root, find, program, said } = await setUp();
    writeScript(join(root, "first/kubectl"), body);
    const kubectl = program("second/kubectl", "1.35.0");
    expect(await find([kubernetesClient])).toEqual({ kubectl });
    expect(said).toEqual([expect.stringContaining(reason)]);
  });

  test("gives the servers only if all have the pinned minor version", async () => {
    const { root, env, find, program, publish } = await setUp();
    for (const name of kubernetesServer.programs) program(`first/${name}`, "1.34.0");
    expect((await find([kubernetesServer]))["kube-apiserver"]).toBe(join(root, "first/kube-apiserver"));
    program("first/kube-scheduler", "1.33.9");
    kubernetesServer.programs.forEach(publish);
    const installed = kubernetesServer.programs.map((name) => join(prefixOf(kubernetesServer, env), "bin", name));
    expect(Object.values(await find([kubernetesServer]))).toEqual(installed);
  });
});

describe("conda-forge", () => {
  test.each(["micromamba", "mamba", "conda"])("installs through %s once, and then the cache serves", async (name) => {
    const { env, find, conda, calls, requests } = await setUp();
    conda(name);
    const paths = { kubectl: join(prefixOf(kubernetesClient, env), "bin/kubectl") };
    expect(await find([kubernetesClient])).toEqual(paths);
    expect(await find([kubernetesClient])).toEqual(paths);
    expect(calls()).toEqual([expect.stringContaining("--override-channels -c conda-forge kubernetes-client==1.34.3")]);
    expect(requests).toEqual([]);
  });

  test("falls on to the release, and names both causes when that fails too", async () => {
    const { find, conda, publish } = await setUp();
    conda("micromamba", "echo 'nothing provides it' >&2; exit 1");
    await expect(find([kubernetesClient])).rejects.toThrow(/nothing provides it.*kubectl\.sha256: .* 404/s);
    publish("kubectl");
    expect(readFileSync((await find([kubernetesClient])).kubectl, "utf8")).toContain("kubectl v1.34.3");
  });

  test("two installs at once make one", async () => {
    const { root, find, conda, calls, said } = await setUp();
    conda("micromamba", `until [ -e ${root}/go ]; do sleep 0.05; done`);
    const both = Promise.all([find([kubernetesClient]), find([kubernetesClient])]);
    await expect.poll(() => said.join(), { timeout: 30_000 }).toContain("Waiting for process");
    writeFileSync(join(root, "go"), "");
    const [first, second] = await both;
    expect(first).toEqual(second);
    expect(calls()).toHaveLength(1);
  });

  test("an abort ends the installer and its children, and tries no download", async () => {
    const { root, find, conda, requests } = await setUp();
    conda("micromamba", `sleep 600 & echo $! > ${root}/new; mv ${root}/new ${root}/pid; wait`);
    const stop = new AbortController();
    const found = find([kubernetesClient], { signal: stop.signal });
    await expect.poll(() => existsSync(join(root, "pid")), { timeout: 30_000 }).toBe(true);
    stop.abort(new Error("stopped"));
    await expect(found).rejects.toThrow("stopped");
    const pid = Number(readFileSync(join(root, "pid"), "utf8"));
    await expect.poll(() => identify(pid), { timeout: 30_000 }).toBeUndefined();
    expect(requests).toEqual([]);
  });
});

describe("release downloads", () => {
  test("etcd is unpacked from its archive, checked against the list of sums", async () => {
    const { root, find, files, program } = await setUp();
    const name = `etcd-v3.4.37-linux-${arch}`;
    program(`${name}/etcd`, "3.4.37");
    await create({ gzip: true, cwd: root, file: join(root, "etcd.tar.gz") }, [name]);
    const archive = readFileSync(join(root, "etcd.tar.gz"));
    files.set(`/etcd/v3.4.37/${name}.tar.gz`, archive);
    files.set("/etcd/v3.4.37/SHA256SUMS", `${sha256("")}  other.zip\n${sha256(archive)}  ${name}.tar.gz\n`);
    expect(readFileSync((await find([etcd])).etcd, "utf8")).toContain("3.4.37");
  });

  test("a file with the wrong checksum is neither run nor kept", async () => {
    const { root, find, files, publish } = await setUp();
    publish("kubectl");
    files.set(kubectlUrl, `#!/bin/sh\necho > ${root}/ran; echo v1.34.3\n`);
    await expect(find([kubernetesClient])).rejects.toThrow(/has the checksum \w{64}, and .* says \w{64}/);
    expect(existsSync(join(root, "ran"))).toBe(false);
    expect(readdirSync(join(root, "cache/programs"))).toEqual(["lock.1"]);
  });

  test("an interrupted download shows its progress, and the next try succeeds", async () => {
    const { find, publish, stalled, said } = await setUp();
    publish("kubectl");
    stalled.add(kubectlUrl);
    const stop = new AbortController();
    const found = find([kubernetesClient], { signal: stop.signal });
    await expect.poll(() => said, { timeout: 30_000 }).toContain("kubectl, 1 MiB");
    stop.abort(new Error("stopped"));
    await expect(found).rejects.toThrow("stopped");
    stalled.clear();
    expect(readFileSync((await find([kubernetesClient])).kubectl, "utf8")).toContain("v1.34.3");
  });

  test("a checksum is found by its file's name, whatever the line ends", () => {
    const names = fc.uniqueArray(fc.stringMatching(/^[a-z][a-z0-9.-]{0,12}$/), { minLength: 1 });
    fc.assert(
      fc.property(names, fc.constantFrom("\n", "\r\n"), fc.constantFrom("  ", " *"), (files, end, gap) => {
        const text = `\uFEFF${files.map((name) => sha256(name) + gap + name + end).join("")}`;
        for (const name of files) expect(findChecksum(text, name)).toBe(sha256(name));
        expect(findChecksum(text, "Absent")).toBeUndefined();
      }),
    );
    expect(findChecksum("<html>Sign in</html>", "kubectl")).toBeUndefined();
  });
});

describe("the cache", () => {
  test("mends an install that was killed, and a program that was cut short", async () => {
    const { root, env, find, conda, calls, program } = await setUp();
    conda("micromamba");
    writeScript(join(prefixOf(kubernetesClient, env), "bin/kubectl"), "echo half");
    mkdirSync(join(root, "cache/programs/scratch"));
    program("cache/programs/scratch/left-over", "0.0.0");
    const { kubectl } = await find([kubernetesClient]);
    expect(existsSync(join(root, "cache/programs/scratch"))).toBe(false);
    truncateSync(kubectl, 3);
    await find([kubernetesClient]);
    expect(calls()).toHaveLength(2);
    expect(readFileSync(kubectl, "utf8")).toContain("v1.34.3");
  });

  test("is where the environment says", () => {
    expect(cacheDir({ FARLET_CACHE_DIR: "/a", XDG_CACHE_HOME: "/b", HOME: "/c" })).toBe("/a");
    expect(cacheDir({ XDG_CACHE_HOME: "/b", HOME: "/c" })).toBe("/b/farlet");
    expect(cacheDir({ XDG_CACHE_HOME: "relative", HOME: "/c" })).toBe("/c/.cache/farlet");
  });
});

test("a version is read from what programs print", () => {
  const prefixes = fc.constantFrom("Kubernetes v", "etcd Version: ", "Client Version: v");
  fc.assert(
    fc.property(fc.record({ major: fc.nat(), minor: fc.nat(), patch: fc.nat() }), prefixes, (version, prefix) => {
      expect(parseVersion(`${prefix}${formatVersion(version)}-gke.1\nGo Version: go1.13.15`)).toEqual(version);
    }),
  );
});
